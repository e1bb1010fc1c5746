"""A device's commands: their order, what holds them, and what overtakes them."""

import asyncio
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator

from fieldq.alarm import Alarm
from fieldq.clock import Clock
from fieldq.commands.journal import Journal
from fieldq.commands.lifecycle import Mark, State
from fieldq.commands.orders import Kind
from fieldq.commands.procedure import Wear
from fieldq.commands.run import Hold, Run, Stop
from fieldq.errors import Error
from fieldq.protocols.messages import Fault, Reply
from fieldq.scheduling.jobs import CHAINED, COMMAND, CRITICAL, CRITICAL_AGAIN, Host, Transaction, Unsent
from fieldq.timing.stamps import Trouble

STORAGE_PATIENCE_S = 0.05
"""How long a line stays free for a commit, and an idempotent critical action waits for its own."""

_MAX_LOOSE_DOUBTS = 100
_EXPIRED = Stop(State.EXPIRED, None, "Its time to live ended before it could be sent.")
_OF_UNKNOWN_AGE = Hold(
    Error.AGE_UNKNOWN,
    "It dates from before a reboot or an unstored stop, so it may be stale. Release or cancel it.",
)
_NO_TURN = Fault(Trouble.TIMEOUT, "The device could not be reached in time.")


class Lane:
    """Implements `Commands`. Every event ends in `review`, which alone decides what may happen next."""

    host: Host

    def __init__(
        self, loop: asyncio.AbstractEventLoop, clock: Clock, journal: Journal, changed: Callable[[], None]
    ) -> None:
        self.clock = clock
        self.journal = journal
        self.wear = Wear()
        self.attached = False
        """False for a device that is not in the config. It has no `host`, and sends nothing."""
        self.active = False
        self.closing = False
        self.arriving: dict[Run, None] = {}
        """Commands whose first commit is on its way."""
        self.urgent: deque[Run] = deque()
        self.waiting: deque[Run] = deque()
        self.doubts: dict[str, Run] = {}
        """Ended with an unknown outcome that a person should settle."""
        self._loop = loop
        self._changed = changed
        self._criticals_arriving: list[Run] = []
        self._priorities: Counter[int] = Counter()
        self._alarm = Alarm(loop, self.review)
        self._any_held = False
        self._shown: list[str] = []

    def __len__(self) -> int:
        return len(self.urgent) + len(self.waiting)

    def __iter__(self) -> Iterator[Run]:
        return iter([*self.urgent, *self.waiting, *self.arriving])

    # Commands coming and going

    def load(self, critical: bool) -> int:
        urgent = len(self.urgent) + len(self._criticals_arriving)
        return urgent if critical else len(self) + len(self.arriving) - urgent

    def expect(self, run: Run) -> None:
        self.arriving[run] = None
        if run.command.critical:
            self._criticals_arriving.append(run)
            self.active = True

    def turn_away(self, run: Run) -> None:
        self.arriving.pop(run, None)
        if run in self._criticals_arriving:
            self._criticals_arriving.remove(run)

    def enter(self, run: Run) -> None:
        """Takes a command that is stored, or a critical one that cannot wait for that. Then `review`."""
        command = run.command
        self.turn_away(run)
        if command.final:
            self.doubts[command.key] = run
            return
        run.entered = self.clock.now()
        if self.attached:
            run.standing = self.host.standing(run.entered)
            if not self:
                self.host.probe_soon()
        if self.clock.uptime() >= command.deadline:
            run.stop = run.stop or _EXPIRED
        elif command.deadline != math.inf:
            run.expiry = self._loop.call_later(command.deadline - self.clock.uptime(), self._expire, run)
        if command.critical:
            self.urgent.append(run)
        else:
            self.waiting.append(run)
            self._priorities[command.priority] += 1
        # Even a stop that is too old to be sent shows that nobody wants what came before it.
        if command.critical:
            self._overtake(run)
        elif command.kind is Kind.SETPOINT and not run.stop:
            self._replace_setpoint(run)
        if run.stop:
            self.interrupt(run, run.stop)

    def interrupt(self, run: Run, stop: Stop) -> None:
        """No further write of it goes out. One that is on the wire or in doubt is seen to its end."""
        run.stop = run.stop or stop
        marks = run.command.marks
        if (
            run not in self.arriving
            and not run.on_wire
            and Mark.DOUBT not in marks
            and Mark.SENDING not in marks
        ):
            self.end(run)

    def end(self, run: Run, note: dict[str, object] | None = None) -> None:
        command = run.command
        if not command.final:
            if command.critical:
                self.urgent.remove(run)
            else:
                self.waiting.remove(run)
                self._priorities[command.priority] -= 1
            if self.attached:
                self.host.meter.completed += 1
        run.end(note)
        if self.keeps(run):
            self.doubts[command.key] = run
            loose = [other for other in self.doubts.values() if not self._holds(other)]
            for other in loose[:-_MAX_LOOSE_DOUBTS]:
                self._let_go(other)
        else:
            self.doubts.pop(command.key, None)

    def settled(self, run: Run) -> None:
        """A late reply has taken a write out of doubt."""
        if run.command.final:
            self.end(run)
        else:
            run.rewind()
        self.review()

    def keeps(self, run: Run) -> bool:
        """Whether it must be loaded again at the next start."""
        command = run.command
        if not command.final:
            return True
        unconfirmed_stop = command.critical and not run.outdated and command.state is State.UNKNOWN
        return unconfirmed_stop or self._risky(run)

    def dropped(self, run: Run) -> None:
        if self.attached:
            command = run.command
            self.host.meter.drops[command.error or command.state.capitalize()] += 1
            job = Unsent(run.kind, command.key, command.priority)
            self.host.complete(job.record(run.entered, command.state, command.error))

    def unresolved(self) -> list[str]:
        """The keys that a person should look at."""
        stops = [run for run in self.urgent if run.command.state is State.UNKNOWN or run.hold]
        aged = [run for run in self.waiting if run.hold is _OF_UNKNOWN_AGE] if self._any_held else []
        return [*self.doubts, *(run.command.key for run in (*stops, *aged))]

    def in_mid_write(self) -> bool:
        """Whether stopping now would leave a write in doubt, or a critical action untried."""
        heads = [queue[0] for queue in (self.urgent, self.waiting) if queue]
        untried = any(run.command.critical and run.step and not run.step.again for run in heads)
        return (
            untried or bool(self.arriving) or any(r.on_wire or Mark.SENDING in r.command.marks for r in heads)
        )

    def held(self) -> int:
        """How many commands hold others or are held."""
        queued = sum(run.hold is not None for run in self) if self._any_held else 0
        return queued + sum(map(self._holds, self.doubts.values()))

    # What the line asks

    def ranks(self, now: float) -> int:
        ranks = 0
        for run in self._criticals_arriving:
            if now < run.entered + STORAGE_PATIENCE_S:
                self.host.wake_at(run.entered + STORAGE_PATIENCE_S)
                ranks = CRITICAL
        for queue in (self.urgent, self.waiting):
            if queue:
                ranks |= self._rank(queue[0], now)
        return ranks

    def next(self, rank: int) -> Transaction | None:
        run = self._at(rank)
        return run.transaction if run else None

    def storing(self, rank: int) -> bool:
        run = self._at(rank)
        return run is None or run.storing_since is not None

    def clear(self, transaction: Transaction, now: float) -> bool:
        run = transaction.job
        assert isinstance(run, Run) and run.step is not None
        step, command = run.step, run.command
        # Timers stand still while the box is suspended, and may be late.
        if self.clock.uptime() >= command.deadline:
            run.stop = run.stop or _EXPIRED
        if now >= step.give_up_at or (run.stop and step.leads_to_write):
            self.review()
            return False
        if transaction.dequeue is None:
            self.host.dequeue(transaction, now)
        if step.leads_to_write and command.marks[step.index] is Mark.UNSENT:
            run.arm(range(step.index, step.index + 1))
        if run.storing_since is not None:
            return False
        run.sent(now)
        return True

    def refuse(self, transaction: Transaction, reply: Reply) -> None:
        assert isinstance(transaction.job, Run)
        transaction.job.feed(reply)
        self.review()

    # Deciding

    def review(self) -> None:
        while True:
            self._review_holds()
            if not any(queue and self._review_head(queue[0]) for queue in (self.urgent, self.waiting)):
                break
        self.active = bool(self.urgent or self.waiting or self._criticals_arriving)
        if self.attached:
            self.host.wake()
        if (unresolved := self.unresolved()) != self._shown:
            self._shown = unresolved
            self._changed()

    def _review_head(self, run: Run) -> bool:
        """True if it has ended, or has changed so that it must be looked at again."""
        if run.on_wire:
            return False
        command = run.command
        first_try = command.critical and not (run.step and run.step.again)
        barred = run.stop or run.hold or (self.closing and not first_try)
        if not self.attached or run.foreign:
            self.end(run)
            return True
        if not run.started:
            if barred and not run.stop and Mark.DOUBT not in command.marks and Mark.UNSENT in command.marks:
                run.record_if_changed()
                return False
            run.start()
        step = run.step
        if step is None or (run.outdated and step.again):
            self.end(run)
            return True
        if barred and step.leads_to_write:
            if run.stop or (run.hold and Mark.DOUBT in command.marks):
                self.end(run)
                return True
            run.rewind()
        elif self.clock.now() >= step.give_up_at:
            run.feed(_NO_TURN)
            return True
        else:
            self._alarm.set(step.give_up_at)
            if command.may_skip_storage and Mark.UNSENT in command.marks:
                run.arm(range(len(command.marks)))
        run.record_if_changed()
        return False

    def _review_holds(self) -> None:
        hold = None
        if blocker := next(filter(self._holds, self.doubts.values()), None):
            hold = Hold(Error.UNKNOWN_OUTCOME, f'It waits for a decision on "{blocker.command.key}".')
        elif not self._any_held and not any(
            q and q[-1].command.age_unknown for q in (self.urgent, self.waiting)
        ):
            return
        self._any_held = False
        for queue in (self.urgent, self.waiting):
            for position, run in enumerate(queue):
                before, command = run.hold, run.command
                run.hold = _OF_UNKNOWN_AGE if command.age_unknown else None if command.critical else hold
                if command.age_unknown and hold is None:
                    hold = Hold(Error.AGE_UNKNOWN, f'It waits behind "{command.key}", whose age is unknown.')
                self._any_held |= run.hold is not None
                if position and (before is None) != (run.hold is None):
                    run.record_if_changed()

    def _rank(self, run: Run, now: float) -> int:
        step = run.step
        if step is None or run.on_wire:
            return 0
        if step.chained:
            return CHAINED
        if not run.command.critical and (self.urgent or self._criticals_arriving) and step.leads_to_write:
            return 0
        if now < step.not_before:
            self.host.wake_at(step.not_before)
            return 0
        if run.storing_since is not None:
            # The line is kept free for a quick commit, but a slow disk must not stop the polls.
            if now >= run.storing_since + STORAGE_PATIENCE_S:
                return 0
            self.host.wake_at(run.storing_since + STORAGE_PATIENCE_S)
        if run.command.critical:
            return CRITICAL_AGAIN if step.again else CRITICAL
        return next(rank for priority, rank in COMMAND.items() if self._priorities[priority])

    def _at(self, rank: int) -> Run | None:
        now = self.clock.now()
        heads = (queue[0] for queue in (self.urgent, self.waiting) if queue)
        return next((run for run in heads if self._rank(run, now) == rank), None)

    def _risky(self, run: Run) -> bool:
        """Whether a write that must not run twice is in doubt."""
        command = run.command
        return any(
            m is Mark.DOUBT and not w.idempotent for m, w in zip(command.marks, command.writes, strict=True)
        )

    def _holds(self, run: Run) -> bool:
        if not self._risky(run) or not self.attached:
            return self._risky(run)
        device = self.host.device
        if run.command.kind is not Kind.MODBUS:
            return device.on_unknown == "hold"
        # A Modbus client has no key and retries by itself: only a hold keeps the write from running twice.
        points = [device.points.get(name) for name in run.command.writes[0].points]
        return not all(point and point.write and point.write.idempotent for point in points)

    def _overtake(self, critical: Run) -> None:
        command = critical.command
        action = self.host.device.actions.get(command.action or "") if self.attached else None
        cancels = action.cancels if action else None
        stop = Stop(State.CANCELLED, Error.SUPERSEDED, f'The critical action "{command.action}" overtook it.')
        for run in self:
            other = run.command
            if other.seq >= command.seq:
                continue
            if other.critical:
                run.outdated = not critical.stop
                # One that is not yet in the lane would otherwise run after this one.
                if other.age_unknown or run in self.arriving:
                    self.interrupt(run, stop)
            elif cancels is None or any(cancels.intersection(write.points) for write in other.writes):
                self.interrupt(run, stop)
        for run in list(self.doubts.values()):
            if run.command.critical and not critical.stop and not self._risky(run):
                self._let_go(run)

    def _replace_setpoint(self, newer: Run) -> None:
        stop = Stop(State.CANCELLED, Error.SUPERSEDED, "A newer value for the point came.")
        point = newer.command.writes[0].point
        for run in list(self.waiting):
            if (
                run is not newer
                and run.command.kind is Kind.SETPOINT
                and run.command.writes[0].point == point
            ):
                self.interrupt(run, stop)

    def _let_go(self, run: Run) -> None:
        """It stays `unknown` in the history, but is no longer put before a person."""
        del self.doubts[run.command.key]
        self.journal.record(run.command, keep=False)

    def _expire(self, run: Run) -> None:
        self.interrupt(run, _EXPIRED)
        self.review()
