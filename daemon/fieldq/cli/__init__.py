"""The `fieldq` command. Each subcommand is imported only when it is called, so that start-up stays quick."""

from importlib import import_module
from pathlib import Path

import click

# Subcommand: the module in this package that defines it.
SUBCOMMANDS = {
    "run": "run",
    "demo": "demo",
    "check": "check",
    "schema": "schema",
    "init": "init",
    "status": "status",
    "top": "top",
    "read": "operate",
    "write": "operate",
    "action": "operate",
    "commands": "history",
    "resolve": "history",
    "pause": "manage",
    "resume": "manage",
    "reload": "manage",
    "trace": "trace",
    "report": "report",
    "probe": "probe",
    "scan": "scan",
    "import": "importing",
}

config_option = click.option(
    "-c",
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    default="/etc/fieldq/fieldq.yaml",
    envvar="FIELDQ_CONFIG",
    show_default=True,
    show_envvar=True,
    help="The config file.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")


class BadInput(click.ClickException):
    """Bad usage or config: exit status 2."""

    exit_code = 2

    def show(self, file: object = None) -> None:
        click.echo(self.message, err=True)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        members = vars(import_module(f"{__name__}.{SUBCOMMANDS[cmd_name]}")).values()
        return next(m for m in members if isinstance(m, click.Command) and m.name == cmd_name)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fieldq")
def main() -> None:
    """Per-device queues, durable commands and timings for Modbus and serial devices."""
