"""The real gateway on a virtual box, and a judge that sees both what it says and what the devices do."""

import asyncio
import json
import logging
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from fieldq.commands.orders import Decision, Kind, Order
from fieldq.config.load import load_plant
from fieldq.errors import Refusal
from fieldq.gateway import Gateway, Listener
from fieldq.lines.reads import Ask
from tests.model.field import EXECUTED, SENSORS, TIMEOUT_S, Field
from tests.model.virtual import Box, Disk, Killed, Loop

UNITS = {"oven": 1, "pump": 2}
TTL_S = 8.0
CAPACITY = 6
IDEMPOTENT = {"idempotent": True}
POINTS = {
    **{name: {"address": address} for name, address in SENSORS.items()},
    "speed": {"address": 10, "poll": "1h", "write": IDEMPOTENT},
    "blind": {"address": 30, "poll": "never", "write": IDEMPOTENT},
    "checked": {"address": 12, "poll": "1h", "write": IDEMPOTENT | {"verify": "100ms"}},
    "flag": {"address": 13, "bit": 1, "poll": "1h", "write": IDEMPOTENT},
    "run": {"address": 14, "poll": "1h", "write": IDEMPOTENT},
    "dose": {"address": 20, "poll": "never", "write": True},
    "dump": {"address": 21, "poll": "never", "write": True},
}
ACTIONS = {
    "stop": ([("run", 0), ("speed", 0)], None),
    "slow_down": ([("speed", 1)], ["speed"]),
    "purge": ([("dump", 2), ("run", 3)], None),
}
EDITIONS = {
    "first": {},
    "moved": {"blind": POINTS["blind"] | {"address": 31}},
    "locked": {"dose": {"address": 20, "poll": "never"}},
    "no pump": {},
}
OTHER_BITS = 0x0021


@cache
def _plant(edition, rtu, on_unknown, after_reboot):
    actions = {
        name: {"priority": "critical", "writes": [{"point": p, "value": v} for p, v in writes]}
        | ({"cancels": cancels} if cancels else {})
        for name, (writes, cancels) in ACTIONS.items()
    }
    device = {"line": "bus", "timeout": f"{TIMEOUT_S}s", "poll": "500ms", "max_gap": 0, "actions": actions}
    device |= {"on_unknown": on_unknown, "after_reboot": after_reboot, "points": POINTS | EDITIONS[edition]}
    device["queue"] = {"command_capacity": CAPACITY, "command_ttl": f"{TTL_S}s", "capacity": 3}
    names = ["oven"] if edition == "no pump" else UNITS
    config = {
        "gateway": "model",
        "metrics": {"interval": "10s"},
        "lines": {"bus": {"tcp": "127.0.0.1:502", "protocol": "modbus-rtu" if rtu else "modbus-tcp"}},
        "devices": {name: device | {"unit": UNITS[name]} for name in names},
    }
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        json.dump(config, file)
        file.flush()
        return load_plant(Path(file.name))


@dataclass(eq=False)
class Sent:
    """A command, as its sender and its device know it."""

    order: Order
    number: int
    asked_at: float
    boot: int
    life: int
    ttl_s: float
    writes: list
    """Point, address and value."""
    results: list = field(default_factory=list)
    tries: list = field(default_factory=list)
    """Index of the write, time and fate."""
    rejected: bool = False
    released: bool = False
    decided: bool = False

    @property
    def key(self):
        return self.order.effective_key

    @property
    def critical(self):
        return self.order.action is not None

    @property
    def is_stop(self):
        return self.critical and all(map(self.idempotent, range(len(self.writes))))

    @property
    def accepted(self):
        return any(result["durable"] for result in self.results)

    @property
    def executed(self):
        return {index for index, _, fate in self.tries if fate in EXECUTED}

    def idempotent(self, index):
        return POINTS[self.writes[index][0]].get("write") == IDEMPOTENT or self.writes[index][0] == "checked"

    def cancels(self, other):
        points = ACTIONS[self.order.action][1]
        return other.critical or points is None or any(write[0] in points for write in other.writes)


class World(Listener, logging.Handler):
    def __init__(self, rtu=False, on_unknown="hold", after_reboot="hold"):
        logging.Handler.__init__(self)
        self._options = rtu, on_unknown, after_reboot
        self._folder = Path(tempfile.mkdtemp(prefix="fieldq-model-", dir="/dev/shm"))
        self.box = Box()
        self.disk = Disk(self.box)
        self.field = Field(self.box, rtu, self._on_write)
        self.field.registers.update({(unit, 13): OTHER_BITS for unit in UNITS.values()})
        self.edition = "first"
        self.sent = {}
        self.breaches = []
        self.lives = 0
        self.disturbed_at = self.polled_at = 0.0
        self.reads_waiting = 0
        self._value = 10
        logging.getLogger("fieldq").addHandler(self)
        self._start()

    # The box

    def run(self, seconds):
        try:
            self.loop.run_for(seconds)
        except Killed:
            self.crash()
        self._check_progress()
        assert not self.breaches, "\n".join(self.breaches)

    def crash(self, reboot=False, down_s=0.1):
        self._end_process()
        self.box.time += down_s
        if reboot:
            self.box.time += 1
            self.box.reboot()
            shutil.rmtree(self._folder / "run", ignore_errors=True)
        self._start()

    def close(self):
        self._end_process()
        logging.getLogger("fieldq").removeHandler(self)
        shutil.rmtree(self._folder)

    def _start(self):
        self.lives += 1
        self.loop, self.gateway, self.up = Loop(self.box), None, False
        self.loop.set_exception_handler(lambda _, context: self.breaches.append(repr(context)))
        self.field.link, self.reads_waiting = None, 0

        async def start():
            self.gateway = Gateway(
                self.plant(), self._folder / "run", self.box.clock(), self.field.open, self.disk
            )
            self.disk.database = self.gateway.journal.store.database
            self.gateway.listen(self)
            await self.gateway.open()
            self.gateway.start()
            self.up, self.disturbed_at = True, self.box.time

        self._spawn(start())
        with suppress(Killed):
            while not self.up:
                self.loop.run_for(0.1 if self.disk.mode == "hung" else 0.003)
            return
        self.crash()

    def _end_process(self):
        self.loop.set_exception_handler(lambda *_: None)
        for task in asyncio.all_tasks(self.loop):
            # Nothing of a dead process may run on, not even when it is collected.
            with suppress(RuntimeError):
                task.get_coro().close()
        self.loop.close()
        if self.disk.connection:
            self.disk.connection.close()

    def plant(self):
        return replace(_plant(self.edition, *self._options), state_dir=self._folder)

    def _spawn(self, coroutine):
        task = self.loop.create_task(coroutine)
        task.add_done_callback(lambda _: task.result())
        return task

    def ask(self, coroutine):
        task = self._spawn(coroutine)
        while not task.done():
            self.run(0.01)
        return task.result()

    # People and programs

    def command(self, device, points=(), action=None, kind=Kind.COMMAND, copies=1, **options):
        pairs = ACTIONS[action][0] if action else [(point, self._new_value(point)) for point in points]
        key = None if kind is Kind.SETPOINT else f"k{len(self.sent)}"
        order = Order(device, "model", key, () if action else tuple(pairs), action, kind=kind, **options)
        config = POINTS | EDITIONS[self._running_edition()]
        writes = [(point, config[point]["address"], value) for point, value in pairs]
        ttl_s = order.ttl_s or (5.0 if kind is Kind.SETPOINT else TTL_S)
        if order.expires_at:
            ttl_s = min(ttl_s, order.expires_at - self.box.clock().wall())
        sent = Sent(order, len(self.sent), self.box.time, self.box.boots, self.lives, ttl_s, writes)
        self.sent[sent.key] = sent
        for _ in range(copies):
            self._submit(order, lambda answer: self._on_answer(sent, answer))
        return sent

    def repeat(self, sent, altered):
        def answered(answer):
            if answer["error"] == "StorageError":
                return
            if altered:
                self._expect(answer["error"] == "KeyConflict", "other content got", answer)
            else:
                self._expect(answer["duplicate"] and answer["state"] != "rejected", "a repeat got", answer)

        self._submit(
            replace(sent.order, writes=(("run", 9),), action=None) if altered else sent.order, answered
        )

    def _submit(self, order, answer):
        self.loop.call_soon(self.gateway.submit, order, answer)

    def read(self, device, point):
        asked_at = self.box.time

        def answered(result):
            self.reads_waiting -= 1
            if result["state"] == "done":
                self._check_reading(device, result["values"], asked_at)

        self.reads_waiting += 1
        self.loop.call_soon(self.gateway.read, Ask(device, "r", (point,)), answered)

    def decide(self, key, release=True):
        """As a person who has looked at the machine."""
        sent = self.sent[key]

        async def decide():
            if run := self.gateway._desk.runs.get(key):
                marks = run.command.marks
                if "?" in marks:
                    ran = marks.index("?") in sent.executed
                    decision, sent.decided = Decision.EXECUTED if ran else Decision.NOT_EXECUTED, True
                else:
                    decision = Decision.RELEASE if release else Decision.CANCEL
                    sent.released |= release and run.command.age_unknown
                with suppress(Refusal):
                    await self.gateway.resolve(key, decision)

        self._spawn(decide())

    def pause(self, device, paused):
        async def pause():
            with suppress(Refusal):
                await self.gateway.pause(device, paused)

        self.disturbed_at = self.box.time
        self._spawn(pause())

    def reload(self, edition):
        self.edition, self.disturbed_at, life = edition, self.box.time, self.lives
        task = self._spawn(self.gateway.reload(self.plant()))
        while not task.done() and self.lives == life:
            self.run(0.01)

    def _running_edition(self):
        devices = self.gateway.plant.devices
        return next(name for name in EDITIONS if _plant(name, *self._options).devices is devices)

    def _new_value(self, point):
        self._value += 1
        return self._value % 2 == 0 if point == "flag" else self._value

    # The judge

    def _expect(self, holds, *complaint):
        if not holds:
            self.breaches.append(f"at {self.box.time:.3f}: {' '.join(map(str, complaint))}")

    def emit(self, record):
        self._expect(not record.exc_info, self.format(record))

    def _stored_marks(self, key):
        with closing(sqlite3.connect(f"file:{self._folder}/commands.db?mode=ro", uri=True)) as db:
            row = db.execute("SELECT progress FROM commands WHERE key = ?", [key]).fetchone()
        return row and json.loads(row[0])["marks"]

    def _on_answer(self, sent, answer):
        sent.rejected |= answer["state"] == "rejected"

    def _on_write(self, unit, address, value, fate):
        sent = self.sent[self.gateway._floor.workers["bus"].transaction.job.request_id]
        asked = [i for i, (p, a, v) in enumerate(sent.writes) if a == address and (p == "flag" or v == value)]
        self._expect(asked and unit == UNITS[sent.order.device], "nobody asked for", address, value, sent)
        if asked:
            self._check_content(sent, asked[0], unit, value)
            self._check_once(sent, asked[0])
            self._check_order(sent, asked[0])
            self._check_age(sent)
            sent.tries.append((asked[0], self.box.time, fate))

    def _check_content(self, sent, index, unit, value):
        name, address, wanted = sent.writes[index]
        point = self.gateway.plant.devices[sent.order.device].points[name]
        self._expect(point.write and point.address == address, "the config does not allow", sent)
        if name == "flag":
            self._expect(value == OTHER_BITS | wanted << 1, "a bit write changed other bits", sent)
            self._expect(self.field.last_request[:3] == (unit, 3, 13), "no fresh read came before", sent)

    def _check_once(self, sent, index):
        if not sent.is_stop:
            marks = self._stored_marks(sent.key)
            self._expect(marks and marks[index] in "as?", "not stored as sending:", marks, sent)
        risked = [time for i, time, fate in sent.tries if i == index and fate != "busy"]
        if risked and not sent.idempotent(index):
            self._expect(False, "sent twice:", sent)
        elif risked and not sent.critical:
            self._expect(self.box.time - risked[0] <= 3 * TIMEOUT_S + 1e-3, "resent too late:", sent)
        ended = [result for result in sent.results if result["final"]]
        self._expect(not any(result["durable"] for result in ended), "sent after its end:", sent)
        if not self._lost_with_the_marker(sent):
            self._expect(all(result["state"] != "cancelled" for result in ended), "was cancelled:", sent)

    def _lost_with_the_marker(self, sent):
        return sent.released or (sent.boot != self.box.boots and self._options[2] == "resume")

    def _check_order(self, sent, index):
        self._expect(sent.critical or all(i <= index for i, _, _ in sent.tries), "steps out of order:", sent)
        for other in self.sent.values():
            if other.order.device != sent.order.device or not other.tries or other.rejected or sent.rejected:
                continue
            if other.number > sent.number and not other.critical:
                self._expect(False, sent, "ran after", other)
            elif other.number > sent.number and other.cancels(sent):
                excused = not other.accepted and self._lost_with_the_marker(sent)
                self._expect(excused, sent, "ran after being overtaken by", other)
            elif other is not sent and not sent.critical and self._options[1] == "hold":
                fates = {fate for i, _, fate in other.tries if not other.idempotent(i)}
                doubt = fates & {"lost", "ignored", "dropped", "failure"}
                self._expect(not doubt or other.decided, sent, "was not held behind", other)

    def _check_age(self, sent):
        if sent.boot != self.box.boots:
            self._expect(self._lost_with_the_marker(sent), "ran at an unknown age:", sent)
            self._expect(self.box.uptime() <= sent.ttl_s + 1e-3, "ran after its ttl:", sent)
        elif not sent.rejected:
            self._expect(self.box.time <= sent.asked_at + sent.ttl_s + 1e-3, "ran after its ttl:", sent)

    def result(self, event, result):
        self.box.cross()
        sent, state = self.sent[result["key"]], result["state"]
        if not sent.results and sent.life == self.lives:
            self._expect(state == "accepted", "the first result is", result)
        if state == "accepted":
            stored = self._stored_marks(sent.key) if result["durable"] else sent.is_stop or sent.results
            self._expect(stored or sent.life != self.lives, "accepted but not stored:", sent)
        sent.results.append(result)
        if result["final"] and state != "unknown":
            self._expect(len(sent.executed) <= result["writes_done"], "more ran than is told:", sent)
            # A bit may read back right by chance, and a late reply to one stop is as good as the next one's.
            if not (sent.critical and self._options[0]):
                flags = sum(point == "flag" for point, _, _ in sent.writes)
                self._expect(result["writes_done"] <= len(sent.executed) + flags, "less ran than told:", sent)
            done = {"confirmed": len(sent.writes), "partial": result["writes_done"] or None}.get(state, 0)
            self._expect(result["writes_done"] == done, "the state does not fit the count:", sent)
            self._expect(state == "confirmed" or result["detail"], "no reason is given:", sent)

    def values(self, device, wall_s, values, quality):
        self.polled_at = self.box.time
        self._check_reading(device, values, self.box.time - 4 * TIMEOUT_S)

    def _check_reading(self, device, values, not_before):
        for name, number in values.items():
            if name in SENSORS and number is not None:
                unit, address, time = self.field.readings[number]
                right = (unit, address) == (UNITS[device], SENSORS[name]) and time >= not_before
                self._expect(right, "a wrong value for", device, name, "from", unit, address, time)

    def _check_progress(self):
        self._expect(not self.field.overlaps, "two transactions overlapped")
        for lane in self.gateway._desk.lanes.values():
            self._expect(len(lane.waiting) <= CAPACITY, "a queue is over its capacity")
        now, calm_since = self.box.time, max(self.disturbed_at, self.field.troubled_at + 6)
        if not self.field.reachable:
            return
        if now > calm_since + 1.5 and self.gateway.device_status("oven")["state"] != "paused":
            self._expect(now - self.polled_at < 1, "polls have stopped")
        for sent in self.sent.values():
            if (
                sent.is_stop
                and calm_since < sent.asked_at < now - 0.5
                and sent.ttl_s > 1
                and not sent.rejected
            ):
                superseded = sent.results and sent.results[-1]["error"] == "Superseded"
                self._expect(sent.tries or superseded, "a stop did not get through:", sent)

    def wind_up(self):
        """With all faults mended and all decisions made, every command must be found to have ended."""
        self.box.crossings_left, self.disk.mode, self.field.reachable = float("inf"), "quick", True
        for fates in self.field.fates.values():
            fates.clear()
        self.run(2)
        for _ in range(40):
            if not self.gateway._desk.runs and not self.reads_waiting:
                break
            for result in self.gateway.unresolved():
                self.decide(result["key"])
            self.run(0.7)
        assert not self.gateway._desk.runs and not self.reads_waiting
        assert self.gateway.journal.store.reserved_bytes == 0
        assert not list(self._folder.glob("run/*"))
        outbox = [json.loads(event.payload) for event in self.ask(self.gateway.journal.undelivered(0, 10**6))]
        for sent in self.sent.values():
            assert sent.results or sent.rejected or sent.life != self.lives, f"no answer: {sent}"
            if sent.accepted or (sent.tries and not sent.is_stop):
                story = self.ask(self.gateway.story(sent.key))
                told = [result for result in outbox if result["key"] == sent.key]
                assert story["final"] and told[-1]["final"] and told[-1]["state"] == story["state"], sent
                assert told[0]["state"] == "accepted" or sent.is_stop, sent
