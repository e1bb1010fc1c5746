"""The model's config, and the editions that a reload moves between."""

import json
import tempfile
from functools import cache
from pathlib import Path

from fieldq.config.load import load_plant
from tests.model.field import SENSORS, TIMEOUT_S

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
def plant_for(edition, rtu, on_unknown, after_reboot):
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
