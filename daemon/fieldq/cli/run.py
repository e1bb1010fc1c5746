"""`fieldq run`."""

import logging
import os
from pathlib import Path

import click

from fieldq.cli import BadInput, config_option

_SYSLOG_LEVELS = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}


class _JournalFormatter(logging.Formatter):
    """The journal adds the time, and takes each line's level from its start."""

    def format(self, record: logging.LogRecord) -> str:
        level = _SYSLOG_LEVELS.get(record.levelno, 2)
        return "\n".join(f"<{level}>{line}" for line in super().format(record).splitlines())


@click.command()
@config_option
@click.option("-v", "--verbose", is_flag=True, help="Log debug messages too.")
def run(config: Path, verbose: bool) -> None:
    """Run the daemon. SIGTERM stops it cleanly, and SIGHUP reloads the config."""
    from fieldq.config.problems import ConfigError
    from fieldq.service import daemon
    from fieldq.service.folders import CannotStart

    handler = logging.StreamHandler()
    stderr = os.fstat(2)
    journal = os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    handler.setFormatter(
        _JournalFormatter() if journal else logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("fieldq").setLevel(logging.DEBUG if verbose else logging.INFO)
    try:
        daemon.run(config)
    except ConfigError as error:
        raise BadInput(str(error)) from error
    except CannotStart as error:
        raise click.ClickException(str(error)) from error
