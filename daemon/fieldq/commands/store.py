"""The loop's side of the database: group commit on one thread, in order, and the state of the disk."""

import asyncio
import itertools
import logging
import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fieldq.alarm import Alarm
from fieldq.clock import Clock
from fieldq.commands.command import Row
from fieldq.commands.database import Batch, Contents, Database, StorageFailure
from fieldq.errors import Error, Refusal
from fieldq.timing.window import Series

log = logging.getLogger("fieldq.store")

HUNG_AFTER_S = 3.0
_RETRY_S = 1.0
_MAX_BATCH = 400

T = TypeVar("T")
Runner = Callable[[Callable[[], Any], Callable[[Any], None]], None]
"""Runs the first function off the loop, then gives the second its result or its exception."""


class WriterThread:
    """A daemon thread, because one that is stuck on a dead disk must not keep the process from ending."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Callable[[Any], None]]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="store", daemon=True).start()

    def __call__(self, work: Callable[[], Any], done: Callable[[Any], None]) -> None:
        self._calls.put((work, done))

    def _serve(self) -> None:
        while True:
            work, done = self._calls.get()
            try:
                outcome = work()
            except Exception as error:
                outcome = error
            if self._loop.is_closed():
                return
            self._loop.call_soon_threadsafe(done, outcome)


@dataclass(frozen=True, slots=True)
class Admit:
    """Looks a key up and, if it is free, stores the command. It is not tried again."""

    key: str
    new: tuple[Row, Row, int] | None
    done: Callable[[Row | Refusal | None], None]
    """Takes the row that has the key, or why the command was not stored, or None."""


@dataclass(frozen=True, slots=True)
class Change:
    """Tried until it is stored, and never before an earlier one."""

    add_to: Callable[[Batch], None]
    done: Callable[[], None] | None = None
    number: int = field(default_factory=itertools.count().__next__)


@dataclass(frozen=True, slots=True)
class Query:
    ask: Callable[[Database], Any]
    done: Callable[[Any], None]
    """Takes the answer, or a Refusal."""


_Outcome = tuple[StorageFailure | None, dict[str, Row] | None, set[int], list[Any]]


class Store:
    def __init__(
        self,
        database: Database,
        loop: asyncio.AbstractEventLoop,
        clock: Clock,
        runner: Runner,
        changed: Callable[[], None],
    ) -> None:
        self.database = database
        self.opened = False
        self.state = "opening"
        """Also "ok", "full", "hung", "failing" and "damaged"."""
        self.detail: str | None = None
        self.reserved_bytes = 0
        self.commit_times = Series(60.0)
        self.busy_since: float | None = None
        self._loop = loop
        self._now = clock.now
        self._run = runner
        self._changed = changed
        self._waiting: deque[Admit | Change | Query] = deque()
        self._unstored: deque[Change] = deque()
        self._flush_due = False
        self._retry_at = 0.0
        self._alarm = Alarm(loop, self._check)
        self._on_open: Callable[[Contents], None] | None = None

    @property
    def writable(self) -> bool:
        """Whether a change is expected to be stored soon."""
        return self.opened and self.state in ("ok", "full") and not self._unstored

    @property
    def readable(self) -> bool:
        return self.opened and self.state not in ("hung", "damaged")

    @property
    def backlog(self) -> int:
        return len(self._waiting) + len(self._unstored)

    def refusal(self) -> Refusal:
        return Refusal(
            Error.STORAGE_ERROR, self.detail or "The store has no room for it, or is not open yet."
        )

    def open(self, on_open: Callable[[Contents], None]) -> None:
        """Keeps trying, unless the file is damaged."""
        self._on_open = on_open
        self._begin(self.database.open, self._opened)

    def submit(self, operation: Admit | Change | Query) -> None:
        self._waiting.append(operation)
        if self.busy_since is None and not self._flush_due:
            # Not at once: all that this turn of the loop brings can share the commit.
            self._flush_due = True
            self._loop.call_soon(self._flush)

    async def ask(self, query: Callable[[Database], T]) -> T:
        """Raises Refusal."""
        if not self.readable:
            raise self.refusal()
        answer: asyncio.Future[T | Refusal] = self._loop.create_future()
        self.submit(Query(query, lambda value: None if answer.done() else answer.set_result(value)))
        if isinstance(value := await answer, Refusal):
            raise value
        return value

    async def settle(self, last: Callable[[Database], None]) -> None:
        """Waits until all that was submitted is stored and `last` has run, unless the disk fails."""
        with suppress(Refusal, TimeoutError):
            async with asyncio.timeout(HUNG_AFTER_S):
                await self.ask(last)

    def _opened(self, outcome: Contents | Exception) -> None:
        self.busy_since = None
        if isinstance(outcome, Exception):
            self._failed(outcome)
            return
        self.opened = True
        assert self._on_open is not None
        try:
            self._on_open(outcome)
        except (ValueError, KeyError, TypeError) as error:
            self._failed(StorageFailure("damaged", f"{self.database.path} holds a damaged row: {error!r}."))
        else:
            self._set_state("full" if self.database.no_room else "ok", self.database.no_room)
        self._flush()

    def _begin(self, work: Callable[[], Any], done: Callable[[Any], None]) -> None:
        self.busy_since = self._now()
        self._alarm.set(self.busy_since + HUNG_AFTER_S)
        self._run(work, done)

    def _check(self) -> None:
        now = self._now()
        if self.busy_since is not None:
            if now < self.busy_since + HUNG_AFTER_S:
                self._alarm.set(self.busy_since + HUNG_AFTER_S)
            else:
                # If the whole process stood still, the disk is not to blame and its answer is about to come.
                self._loop.call_later(0.1, self._call_hung, self.busy_since)
        elif self.state in ("failing", "full", "hung"):
            if now < self._retry_at:
                self._alarm.set(self._retry_at)
            elif not self.opened:
                self._begin(self.database.open, self._opened)
            else:
                self._flush(retry=True)

    def _call_hung(self, since: float) -> None:
        if self.busy_since == since:
            self._set_state("hung", f"The disk that holds {self.database.path} does not answer.")

    def _flush(self, retry: bool = False) -> None:
        self._flush_due = False
        if self.busy_since is not None or not self.opened or not (self._waiting or retry):
            return
        if self.state == "damaged":
            self._settle(self._take(self._waiting), (StorageFailure("damaged", ""), None, set(), []), False)
            return
        retry = retry or (self.state != "ok" and self._now() >= self._retry_at)
        writing = retry or not (self._unstored or self.state == "failing")
        operations = self._take(self._unstored if self._unstored and retry else self._waiting)
        batch = Batch(reserved_bytes=self.reserved_bytes)
        for operation in operations:
            if isinstance(operation, Admit):
                batch.keys.append(operation.key)
                if operation.new:
                    batch.new.append(operation.new)
            elif isinstance(operation, Change):
                operation.add_to(batch)
        queries = [operation for operation in operations if isinstance(operation, Query)]
        if retry:
            self._retry_at = self._now() + _RETRY_S
            batch.counters.setdefault("probe", self._now())
        self._begin(
            lambda: self._work(batch, queries, writing, retry),
            lambda outcome: self._finished(operations, outcome, writing, batch),
        )

    def _take(self, source: "deque[Admit | Change | Query] | deque[Change]") -> list[Admit | Change | Query]:
        return [source.popleft() for _ in range(min(len(source), _MAX_BATCH))]

    def _work(self, batch: Batch, queries: list[Query], writing: bool, retry: bool) -> _Outcome:
        """On the thread."""
        database = self.database
        failure, known, stored = None, None, set[int]()
        try:
            if retry:
                database.look_for_room(batch.reserved_bytes)
            if writing:
                known, stored = database.commit(batch)
        except StorageFailure as error:
            failure = error
        answers = []
        try:
            # A disk that takes no writes can still say whether a command has run.
            known = database.find(batch.keys) if known is None else known
            for query in queries:
                answers.append(query.ask(database))
        except StorageFailure as error:
            if error.state == "damaged":
                self._loop.call_soon_threadsafe(self._failed, error)
        return failure, known, stored, answers

    def _finished(
        self,
        operations: list[Admit | Change | Query],
        outcome: _Outcome | Exception,
        writing: bool,
        batch: Batch,
    ) -> None:
        now, since = self._now(), self.busy_since or 0.0
        if isinstance(outcome, Exception):
            log.error("a commit crashed", exc_info=outcome)
            outcome = StorageFailure("failing", f"A commit crashed: {outcome!r}."), None, set(), []
        if failure := outcome[0]:
            self._failed(failure)
        elif writing and self.state != "damaged":
            if batch.updates or outcome[2]:
                self.commit_times.add(now, now - since)
            self._set_state("full" if self.database.no_room else "ok", self.database.no_room)
        try:
            self._settle(operations, outcome, writing and failure is None)
        finally:
            self.busy_since = None
            if self.state != "ok":
                self._alarm.set(max(self._retry_at, now + _RETRY_S / 10))
            self._flush(retry=bool(self._unstored) and writing and failure is None)

    def _settle(self, operations: list[Admit | Change | Query], outcome: _Outcome, written: bool) -> None:
        _, known, stored, answers = outcome
        unstored = []
        for operation in operations:
            try:
                if isinstance(operation, Query):
                    operation.done(answers.pop(0) if answers else self.refusal())
                elif isinstance(operation, Change):
                    if not written:
                        unstored.append(operation)
                    elif operation.done:
                        operation.done()
                elif known is not None and operation.key in known:
                    operation.done(known[operation.key])
                else:
                    fine = known is not None and (not operation.new or operation.new[0]["seq"] in stored)
                    operation.done(None if fine else self.refusal())
            except Exception:
                log.exception("handling a commit crashed")
        if self.state != "damaged" and unstored:
            self._unstored = deque(sorted([*self._unstored, *unstored], key=lambda change: change.number))

    def _failed(self, error: Exception) -> None:
        if not isinstance(error, StorageFailure):
            error = StorageFailure("damaged", f"{self.database.path} cannot be read: {error!r}.")
        self._retry_at = self._now() + _RETRY_S
        self._alarm.set(self._retry_at)
        if self.state != "damaged":
            self._set_state(
                "failing" if error.state == "full" and not self.opened else error.state, str(error)
            )

    def _set_state(self, state: str, detail: str | None) -> None:
        before, self.state, self.detail = self.state, state, detail
        if state != before:
            if state != "ok":
                log.error("%s Polling goes on, and new commands are refused.", detail)
            elif before != "opening":
                log.info("the store works again")
            self._changed()
