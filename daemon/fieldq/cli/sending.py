"""Sending one command, and telling a person or a script what became of it."""

import math
import os
import shlex
import time
from contextlib import closing, suppress
from enum import IntEnum
from pathlib import Path

import click

from fieldq.cli.client import SENDERS_FAULT, Payload, Unreachable, connect, lost
from fieldq.cli.terminal import coloured, echo_json, interrupt_on_termination, span, value_text
from fieldq.config.problems import printable
from fieldq.control_socket import Connection
from fieldq.errors import Error, Refusal


class Exit(IntEnum):
    CONFIRMED = 0
    NOT_EXECUTED = 1
    BAD_USAGE = 2
    UNKNOWN = 3
    WAITING = 4
    PARTIAL = 5


_EXITS = {
    "confirmed": Exit.CONFIRMED,
    "sent": Exit.CONFIRMED,
    "rejected": Exit.NOT_EXECUTED,
    "failed": Exit.NOT_EXECUTED,
    "expired": Exit.NOT_EXECUTED,
    "cancelled": Exit.NOT_EXECUTED,
    "unknown": Exit.UNKNOWN,
    "accepted": Exit.WAITING,
    "held": Exit.WAITING,
    "partial": Exit.PARTIAL,
}


class Sending:
    def __init__(self, request: Payload, command: Payload, key: str | None) -> None:
        self._key = f"cli-{os.urandom(8).hex()}" if key is None else key
        self.request = request | {"command": command | {"key": self._key}}
        self._last: Payload | None = None
        self._said_waiting = False

    def run(self, folder: Path, timeout_s: float | None, as_json: bool) -> Exit:
        try:
            with closing(connect(folder)) as connection:
                result = self._follow(connection, timeout_s)
        except Unreachable as error:
            if as_json:
                echo_json(self._own_result("rejected", None, error.message))
            raise
        status = _EXITS.get(result["state"], Exit.UNKNOWN)
        if result["state"] == "rejected" and result["error"] in SENDERS_FAULT:
            status = Exit.BAD_USAGE
        # Click would end with status 1 for either, which says that nothing was executed.
        with suppress(OSError, KeyboardInterrupt):
            if as_json:
                echo_json(result)
            else:
                click.echo(describe(result), err=status is Exit.BAD_USAGE)
            if advice := self._advice(result, status):
                click.echo(printable(advice), err=True)
        return status

    def _follow(self, connection: Connection, timeout_s: float | None) -> Payload:
        deadline = time.monotonic() + (timeout_s or math.inf)
        interrupt_on_termination()
        try:
            for result in connection.ask("command", self.request, deadline, self._say_waiting):
                self._last = result
                if result["final"] or (result["state"] == "held" and timeout_s is None):
                    return result
            if self._last:
                return self._last
            why = "The daemon had not answered by the end of --timeout."
        except Refusal as refusal:
            return self._own_result("rejected", refusal.error, refusal.detail)
        except OSError as error:
            why = lost(error)
        except KeyboardInterrupt:
            why = "Interrupted."
        detail = f"{why} The outcome is not known: the command may have run, or may still run."
        return self._own_result("unknown", Error.UNKNOWN_OUTCOME, detail)

    def _own_result(self, state: str, error: Error | None, detail: str) -> Payload:
        result = {"key": self._key, "device": self.request["device"], "state": state, "evidence": None}
        return result | {"error": error, "detail": detail, "duplicate": False, "final": state == "rejected"}

    def _say_waiting(self) -> None:
        if self._last and not self._said_waiting:
            self._said_waiting = True
            click.echo(printable(f"Stored as {self._key}; waiting for the outcome…"), err=True)

    def _advice(self, result: Payload, status: Exit) -> str | None:
        key = shlex.quote(self._key)
        again = f"To learn its outcome, repeat it with --key {key}; it will not run twice."
        if status is Exit.WAITING:
            return f"It is stored and may still run. {again} To withdraw it: fieldq resolve {key} cancel"
        if status is Exit.UNKNOWN and result["final"]:
            return f"Look at the machine, then: fieldq resolve {key} executed (or not_executed)"
        if status is Exit.UNKNOWN:
            return again
        if "retry_after_s" in result:
            return f"Try again in {span(result['retry_after_s'] * 1000)}."
        return None


def subject(command: Payload) -> str:
    """What a result, or an entry of the history, asked for."""
    if command.get("action"):
        return f"action {command['action']}"
    if "point" in command:
        return f"{command['point']} = {value_text(command['value'])}"
    writes = command.get("writes", "")
    return writes and f"{len(writes) if isinstance(writes, list) else writes} writes"


def reason(result: Payload) -> str:
    return ": ".join(part for part in (result.get("error"), result.get("detail")) if part)


def describe(result: Payload) -> str:
    facts = [f"key {result['key']}"]
    if result["evidence"]:
        facts.append(f"evidence: {result['evidence']}")
    if result["state"] == "partial":
        facts.append(f"writes done: {result['writes_done']}")
    notes = [reason(result)]
    if result["duplicate"]:
        notes.append("This repeats an earlier request, so nothing was sent for it.")
    if result["state"] == "sent":
        notes.append("It went out, and nothing can confirm it.")
    what = f"{result['device']} {subject(result)}".rstrip()
    headline = coloured(result["state"]) + printable(f": {what} ({', '.join(facts)})")
    return "\n".join([headline, *(printable(note) for note in notes if note)])
