"""One piece of work, and how each program is set to do it. All keep their default settings."""

import json
import sys
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from fieldq_sim import Device
from tests.harness.process import find_program

TARGET = 1000
"""The holding register that commands write."""
BAUD = 9600
TURNAROUND_S = 0.005


@dataclass(frozen=True)
class Work:
    lines: int = 1
    units: int = 1
    addresses: tuple = tuple(range(10))
    interval_s: float | None = 0.0
    """0: as fast as it can. None: no polls."""
    serial: bool = False
    log: int | None = 0
    """How many requests each simulated device remembers."""
    point: dict = field(default_factory=dict)
    device: dict = field(default_factory=dict)
    config: dict = field(default_factory=dict)
    """`point`, `device` and `config` add to fieldq's config."""

    @property
    def blocks(self):
        """Runs of adjacent registers, as a user lists them for a program that plans no reads."""
        blocks = []
        for address in self.addresses:
            if blocks and sum(blocks[-1]) == address and blocks[-1][1] < 125:
                blocks[-1][1] += 1
            else:
                blocks.append([address, 1])
        return blocks


class Contender:
    """Starts the simulated lines and the program. `devices` are the simulators, by name."""

    name: str
    takes_commands = True

    def __init__(self, rig, work, **options):
        self.rig, self.work = rig, work
        self.devices, self.lines = {}, []
        registers = {address: 1000 + 37 * address % 9000 for address in work.addresses}
        for _ in range(work.lines):
            units = {
                f"d{len(self.devices) + unit}": Device(
                    unit=unit, holding=registers, delay=TURNAROUND_S if work.serial else 0, log=work.log
                )
                for unit in range(1, work.units + 1)
            }
            line = rig.serial(*units.values(), baud=BAUD) if work.serial else rig.tcp(*units.values())
            self.devices |= units
            self.lines.append((line, [(name, device.unit) for name, device in units.items()]))
        self.process = self.start(**options)

    @classmethod
    def available(cls):
        return True

    def folder(self):
        return Path(self.rig.broker.log_path).parent


class Fieldq(Contender):
    name = "fieldq"

    def start(self, **options):
        work = self.work
        points = {f"r{address}": {"address": address} | work.point for address in work.addresses}
        points["target"] = {"address": TARGET, "poll": "never", "write": True}
        points["run"] = {"table": "coil", "address": 0, "poll": "never", "write": {"idempotent": True}}
        (profile := self.folder() / "profile.yaml").write_text(yaml.safe_dump({"points": points}))
        poll = {None: "never", 0: "continuous"}.get(work.interval_s) or f"{work.interval_s}s"
        devices = {
            name: {"line": f"l{number}", "unit": unit, "poll": poll, "profile": str(profile)} | work.device
            for number, (_, units) in enumerate(self.lines)
            for name, unit in units
        }
        lines = {f"l{number}": line for number, (line, _) in enumerate(self.lines)}
        return self.rig.run({"lines": lines, "devices": devices} | work.config, record=False, **options)

    def command(self, device, value):
        payload = {"key": uuid.uuid4().hex, "point": "target", "value": value}
        return f"{self.process.root}/{device}/command", json.dumps(payload)


class PlainLoop(Contender):
    name = "plain loop"

    def start(self):
        setup = {
            "port": self.rig.broker.port,
            "lines": [(line.config, units) for line, units in self.lines],
            "blocks": self.work.blocks,
            "interval_s": self.work.interval_s,
            "target": TARGET,
        }
        return self.rig.process(sys.executable, Path(__file__).with_name("plain_loop.py"), json.dumps(setup))

    def command(self, device, value):
        return f"plain/{device}/set", str(value)


class Modpoll(Contender):
    name = "modpoll"
    # Version 1.6.0 crashes on a write.
    takes_commands = False

    def __init__(self, rig, work):
        # One process serves one line, so the devices share it.
        super().__init__(rig, replace(work, lines=1, units=work.lines * work.units))

    @classmethod
    def available(cls):
        return find_program("modpoll")

    def start(self):
        ((line, units),) = self.lines
        rows = []
        for name, unit in units:
            rows.append(f"device,{name},{unit},,,")
            for start, count in self.work.blocks:
                rows.append(f"poll,holding_register,{start},{count},BE_BE,")
                rows += [f"ref,r{address},{address},uint16,r," for address in range(start, start + count)]
        (config := self.folder() / "modpoll.csv").write_text("\n".join(rows))
        if self.work.serial:
            where = ["--serial", line.config["serial"], "--serial-baud", BAUD]
        else:
            where = ["--tcp", "127.0.0.1", "--tcp-port", line.port]
        broker = ["--mqtt-host", "127.0.0.1", "--mqtt-port", self.rig.broker.port, "--mqtt-version", "5.0"]
        pace = ["--rate", self.work.interval_s, "--interval", 0, "--daemon", "--loglevel", "WARNING"]
        return self.rig.process(self.available(), "-f", config, *where, *broker, *pace)


class Mqmgateway(Contender):
    name = "mqmgateway"

    @classmethod
    def available(cls):
        return find_program("modmqttd")

    def start(self):
        work, networks, objects = self.work, [], []
        for number, (line, units) in enumerate(self.lines):
            if work.serial:
                port = {"device": line.config["serial"], "baud": BAUD, "parity": "N", "data_bit": 8}
                # It keeps t3.5 only if told to.
                where = port | {"stop_bit": 2, "delay_before_command": "4ms"}
            else:
                where = {"address": "127.0.0.1", "port": line.port}
            groups = [
                {"register": start + 1, "register_type": "holding", "count": n} for start, n in work.blocks
            ]
            slaves = [{"address": unit, "poll_groups": groups} for _, unit in units]
            networks.append({"name": f"l{number}", "slaves": slaves} | where)
            for name, unit in units:
                at = f"l{number}.{unit}"
                command = {"name": "set", "register": f"{at}.{TARGET + 1}", "register_type": "holding"}
                state = [{"name": f"r{a}", "register": f"{at}.{a + 1}"} for a in work.addresses]
                objects.append({"topic": f"mqm/{name}", "commands": [command], "state": state})
        refresh = "60min" if work.interval_s is None else f"{round(work.interval_s * 1000)}ms"
        broker = {"host": "127.0.0.1", "port": self.rig.broker.port}
        mqtt = {"client_id": "mqm", "refresh": refresh, "publish_mode": "every_poll", "broker": broker}
        config = {"modbus": {"networks": networks}, "mqtt": mqtt | {"objects": objects}}
        (path := self.folder() / "mqm.yaml").write_text(json.dumps(config))
        return self.rig.process(self.available(), "--config", path)

    def command(self, device, value):
        return f"mqm/{device}/set", str(value)


ALL = (Fieldq, PlainLoop, Modpoll, Mqmgateway)
