"""Publishing values, and keeping the latest while the broker cannot take them."""

from collections import defaultdict

from pydantic_core import to_json

from fieldq.clock import rfc3339
from fieldq.frontends.mqtt.session import Session
from fieldq.plant import Value
from fieldq.protocols.messages import Values


def values_payload(wall_s: float, values: Values, quality: dict[str, str]) -> bytes:
    return to_json({"time": rfc3339(wall_s), "values": values, "quality": quality})


class LatestValues:
    """One reading for each point, with its own time."""

    def __init__(self) -> None:
        self._kept: dict[str, dict[str, tuple[float, Value | None, str | None]]] = {}

    def __bool__(self) -> bool:
        return bool(self._kept)

    def keep(self, topic: str, wall_s: float, values: Values, quality: dict[str, str]) -> None:
        kept = self._kept.setdefault(topic, {})
        for point, value in values.items():
            kept[point] = wall_s, value, quality.get(point)

    def flush(self, session: Session) -> None:
        while self._kept and not session.blocked:
            topic, kept = self._kept.popitem()
            by_time: dict[float, tuple[Values, dict[str, str]]] = defaultdict(lambda: ({}, {}))
            for point, (wall_s, value, why) in kept.items():
                by_time[wall_s][0][point] = value
                if why:
                    by_time[wall_s][1][point] = why
            for wall_s in sorted(by_time):
                session.tell(topic, values_payload(wall_s, *by_time[wall_s]))
