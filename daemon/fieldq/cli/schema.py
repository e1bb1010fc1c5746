"""`fieldq schema`."""

import json

import click


@click.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from fieldq.config.shape import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
