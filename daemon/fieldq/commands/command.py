"""A command: what was asked, how far it has come, and its forms as a result and as a row."""

import json
import math
from dataclasses import astuple, dataclass, field
from typing import Any

from pydantic_core import to_json

from fieldq.commands.lifecycle import Mark, State, after_restart, writes_done
from fieldq.commands.orders import Kind, Route
from fieldq.errors import Error, Refusal
from fieldq.plant import Priority
from fieldq.protocols.messages import Write

Result = dict[str, Any]
Row = dict[str, Any]


def rejection(key: str | None, device: str | None, time: str, refusal: Refusal) -> Result:
    result: Result = {"key": key, "device": device, "state": State.REJECTED, "evidence": None}
    return result | refusal.fields() | {"duplicate": False, "final": True, "time": time, "timings_ms": {}}


@dataclass(slots=True, eq=False)
class Command:
    seq: int
    """Its place in the order of arrival."""
    key: str
    device: str
    digest: str
    kind: Kind
    writes: list[Write]
    action: str | None
    priority: Priority
    target: str
    source: str
    by: str | None
    route: Route | None
    asked: str
    ttl_s: float
    expires_at: float | None
    clock_id: str
    deadline: float
    """On the uptime clock named by `clock_id`."""
    marks: list[Mark]
    sent_at: float = -math.inf
    """When the write in hand first went out."""
    age_unknown: bool = False
    final: bool = False
    """Nothing more will be sent for it."""
    state: State = State.ACCEPTED
    evidence: str | None = None
    error: Error | None = None
    detail: str | None = None
    exception_code: int | None = None
    timings_ms: dict[str, float] = field(default_factory=dict)
    durable: bool = True
    told: Result | None = None
    """The last result that senders may see."""
    said: tuple[State, bool] = (State.ACCEPTED, False)
    """The state and finality of the last result that was queued for publishing."""

    @property
    def critical(self) -> bool:
        return self.priority is Priority.CRITICAL

    @property
    def may_skip_storage(self) -> bool:
        return self.critical and all(write.idempotent for write in self.writes)

    @property
    def reserve_bytes(self) -> int:
        """Room in the store for all that may yet be recorded of it."""
        return 2048 + 512 * len(self.writes)

    def result(self, time: str) -> Result:
        result: Result = {
            "key": self.key,
            "device": self.device,
            "state": self.state,
            "evidence": self.evidence if self.state is State.CONFIRMED else None,
            "error": self.error,
            "detail": self.detail,
            "duplicate": False,
            "final": self.final,
            "durable": self.durable,
            "time": time,
            "writes_done": writes_done(self.marks),
            "timings_ms": dict(self.timings_ms),
        }
        if self.action is not None:
            result["action"] = self.action
        if len(self.writes) == 1:
            write = self.writes[0]
            result["point"], result["value"], result["raw"] = write.point, write.value, write.raw
        else:
            result["writes"] = len(self.writes)
        if self.exception_code is not None and self.error is not None:
            result["exception_code"] = self.exception_code
        return result

    def body(self) -> bytes:
        """What never changes."""
        body = {
            "kind": self.kind,
            "action": self.action,
            "priority": self.priority.name.lower(),
            "writes": self.writes,
            "target": self.target,
            "source": self.source,
            "by": self.by,
            "asked": self.asked,
            "ttl_s": _finite(self.ttl_s),
            "expires_at": self.expires_at,
        }
        return to_json(body)

    def progress(self) -> bytes:
        progress = {
            "marks": "".join(self.marks),
            "clock_id": self.clock_id,
            "deadline": _finite(self.deadline),
            "sent_at": _finite(self.sent_at),
            "age_unknown": self.age_unknown,
            "route": pack_route(self.route),
        }
        return to_json(progress)

    @classmethod
    def from_row(cls, row: Row) -> "Command":
        body, progress, result = (json.loads(row[column]) for column in ("body", "progress", "result"))
        state = State(row["state"])
        return cls(
            seq=row["seq"],
            key=row["key"],
            device=row["device"],
            digest=row["digest"],
            kind=Kind(body["kind"]),
            writes=[Write(**write) for write in body["writes"]],
            action=body["action"],
            priority=Priority[body["priority"].upper()],
            target=body["target"],
            source=body["source"],
            by=body["by"],
            route=unpack_route(progress["route"]),
            asked=body["asked"],
            ttl_s=math.inf if body["ttl_s"] is None else body["ttl_s"],
            expires_at=body["expires_at"],
            clock_id=progress["clock_id"],
            deadline=math.inf if progress["deadline"] is None else progress["deadline"],
            marks=[after_restart(Mark(mark)) for mark in progress["marks"]],
            sent_at=-math.inf if progress["sent_at"] is None else progress["sent_at"],
            age_unknown=progress["age_unknown"],
            final=result["final"],
            state=state,
            evidence=result["evidence"],
            error=result["error"] and Error(result["error"]),
            detail=result["detail"],
            exception_code=result.get("exception_code"),
            timings_ms=result["timings_ms"],
            told=result,
            said=(State.ACCEPTED if state is State.SENDING else state, result["final"]),
        )


def pack_route(route: Route | None) -> str | None:
    if route is None:
        return None
    topic, correlation = astuple(route)
    return json.dumps([topic, None if correlation is None else correlation.hex()])


def unpack_route(packed: str | None) -> Route | None:
    if packed is None:
        return None
    topic, correlation = json.loads(packed)
    return Route(topic, None if correlation is None else bytes.fromhex(correlation))


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
