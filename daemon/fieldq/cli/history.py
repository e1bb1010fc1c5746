"""`fieldq commands` and `fieldq resolve`."""

from pathlib import Path

import click

from fieldq.cli import config_option, json_option
from fieldq.cli.client import Payload, ask, state_dir
from fieldq.cli.sending import describe, reason, subject
from fieldq.cli.terminal import clip, echo_json, echo_table, moment, table, value_text
from fieldq.commands.lifecycle import State

_STORED = [state.value for state in State if state is not State.REJECTED]
_DEFAULT_LIMIT = 50


@click.command()
@click.argument("key", required=False)
@click.option("--device", help="Only this device's.")
@click.option("--state", "states", multiple=True, type=click.Choice(_STORED), help="Only these. May repeat.")
@click.option("--unresolved", is_flag=True, help="Only those that wait for a person, oldest first.")
@click.option("-n", "--limit", type=click.IntRange(1, 1000), help=f"How many. Default: {_DEFAULT_LIMIT}.")
@config_option
@json_option
def commands(
    key: str | None,
    device: str | None,
    states: tuple[str, ...],
    unresolved: bool,
    limit: int | None,
    config: Path,
    as_json: bool,
) -> None:
    """List commands, newest first, or tell the whole story of the one with KEY."""
    if key is not None:
        if device or states or unresolved or limit:
            raise click.UsageError("Give a KEY or filters, not both.")
        (story,) = ask(state_dir(config), "story", key=key)
        (echo_json if as_json else _tell)(story)
        return
    filters = {"device": device, "states": states, "unresolved": unresolved, "limit": limit or _DEFAULT_LIMIT}
    listed = [c for c in ask(state_dir(config), "history", **filters) if not states or c["state"] in states]
    del listed[limit or len(listed) :]
    if as_json:
        echo_json(listed)
    elif listed:
        echo_table([("ASKED (UTC)", "KEY", "DEVICE", "COMMAND", "STATE", "BY", "ERROR"), *map(_row, listed)])
    else:
        click.echo("No command waits for a person." if unresolved else "No command was found.")


def _row(command: Payload) -> tuple[str, ...]:
    what, by = clip(subject(command), 40), clip(command["by"] or command.get("source", ""), 20)
    asked, error = moment(command["asked"]), command["error"] or ""
    return asked, command["key"], command["device"], what, command["state"], by, error


def _tell(story: Payload) -> None:
    ttl = "never expires" if story["ttl_s"] is None else f"ttl {story['ttl_s']:g} s"
    facts = [
        ("asked", f"{story['asked']} by {story['by'] or 'an unnamed sender'}, through {story['source']}"),
        ("queued", f"priority {story['priority']}, {ttl}"),
        ("target", story["target"]),
        *(("write", f"{w['point']} = {value_text(w['value'])}, bytes {w['wire']}") for w in story["writes"]),
    ]
    if story["timings_ms"]:
        facts.append(("ms", ", ".join(f"{stage} {ms:g}" for stage, ms in story["timings_ms"].items())))
    click.echo("\n".join([describe(story), "", *table(facts), ""]))
    echo_table([("TIME", "STATE", ""), *((e["time"], e["state"], _event(e)) for e in story["events"])])


def _event(event: Payload) -> str:
    fields = ("decision", "by", "note", "evidence")
    return "; ".join(filter(None, [*(f"{f}: {event[f]}" for f in fields if event.get(f)), reason(event)]))


@click.command()
@click.argument("key")
@click.argument("decision", type=click.Choice(["executed", "not_executed", "release", "cancel"]))
@click.option("--note", help="Why; it is kept in the history.")
@click.option("--by", help="Who decided. Default: your user name.")
@config_option
@json_option
def resolve(config: Path, as_json: bool, **decision: str | None) -> None:
    """Decide on a command that is unknown or held.

    \b
    executed, not_executed  Say what became of an unknown one. It is not sent again.
    release                 Let one run that is held for its age after a reboot.
    cancel                  Withdraw one that has not been sent.
    """
    (result,) = ask(state_dir(config), "resolve", **decision)
    if as_json:
        echo_json(result)
    else:
        click.echo(describe(result))
