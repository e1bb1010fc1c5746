"""`fieldq import`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from fieldq.cli import BadInput

_Command = Callable[..., Any]

# Each format, and the options that apply to it.
_FORMATS = {
    "csv": (
        "renamed",
        "columns",
        "defaults",
        "where",
        "divisor",
        "decimal",
        "radix",
        "first_address",
        "encoding",
    ),
    "home-assistant": ("device",),
    "modpoll": ("device", "decimal", "encoding"),
    "sunspec": ("base", "repeat"),
}


def _pairs(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise click.BadParameter(f"write {param.metavar}")
    return {left.strip(): right.strip() for left, right in (value.split("=", 1) for value in values)}


def _pair_option(flag: str, name: str, metavar: str, help: str) -> Callable[[_Command], _Command]:
    return click.option(flag, name, multiple=True, metavar=metavar, callback=_pairs, help=help)


@click.command("import")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--from", "source", type=click.Choice(list(_FORMATS)), required=True, help="The file's format.")
@_pair_option("--column", "renamed", "HEADING=KEY", "csv: read a column as this point key; - ignores it.")
@click.option("--columns", metavar="KEY,KEY,...", help="csv: the columns of a file with no headings.")
@_pair_option("--set", "defaults", "KEY=VALUE", "csv: for rows that do not say, such as table=input.")
@_pair_option("--where", "where", "HEADING=VALUE", "csv: import only the rows with this cell.")
@click.option("--divisor", is_flag=True, help="csv: the scale column divides the raw value.")
@click.option("--addresses", "radix", type=click.Choice(["decimal", "hex"]), help="csv: how to read 0012.")
@click.option(
    "--first-address", type=click.IntRange(0), default=0, help="csv: the file's name for address 0."
)
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="csv, modpoll: how to read 1,000.")
@click.option("--encoding", default="utf-8", help="csv, modpoll: such as cp1252. Default: utf-8.")
@click.option("--device", help="home-assistant, modpoll: which one, if the file has several.")
@click.option("--base", type=click.IntRange(0, 65535), help="sunspec: wire address of the model's ID.")
@click.option("--repeat", type=click.IntRange(0, 1000), help="sunspec: how often a repeating group occurs.")
@click.pass_context
def import_(ctx: click.Context, /, file: Path, source: str, **options: Any) -> None:
    """Print a register map as a profile.

    The profile goes to standard output; whatever could not be carried over is listed on standard error.
    """
    from fieldq.config.document import read_bytes
    from fieldq.config.importers.draft import Draft
    from fieldq.config.importers.home_assistant import read_home_assistant
    from fieldq.config.importers.modpoll import read_modpoll
    from fieldq.config.importers.spreadsheet import Layout, read_spreadsheet
    from fieldq.config.importers.sunspec import read_sunspec
    from fieldq.config.problems import ConfigError

    for param in ctx.command.params:
        foreign = param.name in options and param.name not in _FORMATS[source]
        if foreign and ctx.get_parameter_source(str(param.name)) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"{param.opts[0]} does not apply to --from {source}")
    options = {name: options[name] for name in _FORMATS[source]}
    if "decimal" in options:
        options["decimal_mark"] = {"point": ".", "comma": ","}.get(options.pop("decimal"))
    draft = Draft(str(file))
    try:
        data = read_bytes(file)
        if source == "csv":
            columns = options.pop("columns")
            read_spreadsheet(
                data, draft, Layout(columns=tuple(columns.split(",")) if columns else (), **options)
            )
        elif source == "modpoll":
            read_modpoll(data, draft, **options)
        elif source == "sunspec":
            read_sunspec(data, draft, **options)
        else:
            read_home_assistant(data, draft, **options)
    except ConfigError as error:
        raise BadInput(str(error)) from None
    report = "\n".join(draft.report())
    if not draft.points:
        raise BadInput(report)
    click.echo(draft.as_yaml().encode(), nl=False)
    click.echo(report, err=True)
