"""`fieldq top`."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from fieldq.cli import BadInput, Seconds, config_option, overview, screen
from fieldq.cli.client import ask, state_dir
from fieldq.cli.overview import Report
from fieldq.cli.terminal import columns, interrupt_on_termination, wrap
from fieldq.config.problems import ConfigError, printable

Look = Callable[[], tuple[dict[str, Report], str | None]]
"""The gateways, and a remark to go above them. Raises ClickException if they are out of reach."""

_ONCE_WITHIN_S = 15.0


@click.command()
@click.option("--all", "everyone", is_flag=True, help="All gateways on the config's broker.")
@click.option("--url", help="All gateways on this broker, such as mqtt://host:1883. Needs no config.")
@click.option("--prefix", help="The first part of their topics. Default: the config's, or fieldq.")
@click.option("--interval", "interval_s", type=Seconds(), default="1s", help="Between frames. Default: 1s.")
@click.option("--duration", "duration_s", type=Seconds(), help="End after this long.")
@click.option("--once", is_flag=True, help="Print one frame; over MQTT, once a round of metrics has come.")
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each gateway and frame.")
def top(
    everyone: bool,
    url: str | None,
    prefix: str | None,
    interval_s: float,
    duration_s: float | None,
    once: bool,
    config: Path,
    as_json: bool,
) -> None:
    """Show the table of `fieldq status` live, for this gateway or all on a broker. Press q to end it."""
    if prefix and not (everyone or url):
        raise click.UsageError("--prefix goes with --all or --url.")
    interrupt_on_termination()
    patience_s = (duration_s or _ONCE_WITHIN_S) if once else 0.0
    with _broker(config, url, prefix, patience_s) if everyone or url else _daemon(config) as look:
        frames = _Frames(look, as_json)
        if once:
            if (lines := frames(columns(), None)) and not frames.failure:
                click.echo("\n".join(lines))
        else:
            screen.watch(frames, interval_s, duration_s, json=as_json)
    if frames.failure and (once or not frames.reached):
        raise frames.failure


class _Frames:
    def __init__(self, look: Look, as_json: bool) -> None:
        self.failure: click.ClickException | None = None
        self.reached = False
        self._look = look
        self._as_json = as_json

    def __call__(self, columns: int, height: int | None) -> list[str]:
        try:
            (gateways, remark), self.failure = self._look(), None
            self.reached = self.reached or bool(gateways)
        except click.ClickException as error:
            gateways, remark, self.failure = {}, error.message, error
        if self._as_json:
            return [json.dumps(overview.as_json(*gateway)) for gateway in gateways.items()]
        lines = wrap(remark or "", columns)
        return lines + overview.render(gateways, columns, height and max(height - len(lines), 1))


@contextmanager
def _daemon(config: Path) -> Iterator[Look]:
    folder = state_dir(config)
    yield lambda: (overview.from_daemon(ask(folder, "status")), None)


@contextmanager
def _broker(config: Path, url: str | None, prefix: str | None, patience_s: float) -> Iterator[Look]:
    from fieldq.cli.fleet import Fleet, broker_settings

    try:
        fleet = Fleet(broker_settings(config, url, prefix))
    except ConfigError as error:
        raise BadInput(str(error)) from error

    def look() -> tuple[dict[str, Report], str | None]:
        if not fleet.online:
            raise click.ClickException(
                printable(fleet.problem or f"No answer yet from {fleet.settings.address}.")
            )
        if not (gateways := fleet.gateways()):
            return {}, f"No gateway has been heard under {fleet.settings.prefix}/."
        return gateways, "There are too many topics to keep; some are left out." if fleet.full else None

    with fleet.listening():
        deadline = time.monotonic() + patience_s
        while time.monotonic() < deadline and not fleet.problem and not fleet.complete():
            time.sleep(0.1)
        yield look
