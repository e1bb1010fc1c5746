"""Devices that speak lines of text: scales, bench supplies, temperature controllers."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fieldq.plant import NEVER, Device, Dialect, Point, Table
from fieldq.protocols import text_values
from fieldq.protocols.messages import Block, Fault, MayRead, Reply, Request, TextReply, Values, Write, sample
from fieldq.protocols.ordered import OrderedFramer
from fieldq.protocols.text_values import MAX_REPLY
from fieldq.timing.stamps import Trouble

_USUAL_REPLY = 32

# Whether two patterns can match one reply is not known, so all replies but the sync request's count as alike.
_ANY_SHAPE = b"reply"
_SYNC_SHAPE = b"sync"


@dataclass(frozen=True, slots=True)
class _TextBlock:
    points: Sequence[Point]
    encoding: str

    def decode(self, data: bytes, values: Values, quality: dict[str, str]) -> None:
        reply = data.decode(self.encoding)
        for point in self.points:
            values[point.name], why = text_values.parse_reply(point, reply) or (None, "no_match")
            if why:
                quality[point.name] = why


class TextDriver:
    def __init__(self, device: Device) -> None:
        self._points = device.points
        self._dialect = device.text or Dialect()
        # Text has no unit address, but each device answers in an order of its own.
        self._unit = zlib.crc32(device.name.encode())

    def read(self, table: Table, start: int, count: int, points: Sequence[Point]) -> tuple[Request, Block]:
        return self._query(points), _TextBlock(points, self._dialect.encoding)

    def probes(self, points: Sequence[Point], may_read: MayRead) -> list[Request]:
        dialect = self._dialect
        requests = [self._query([point]) for point in sample(points)]
        if dialect.sync_request is not None:
            sync = self._request(self._line(dialect.sync_request), [dialect.sync_reply])
            requests.insert(0, replace(sync, shape=_SYNC_SHAPE))
        return [replace(request, probe=True) for request in requests]

    def encode(self, point: Point, value: object) -> Write:
        encoded = text_values.render(point, value, self._dialect)
        assert point.write is not None and isinstance(value, bool | int | float | str)
        return Write(point.name, value, encoded.raw, encoded.data.hex(), point.write.idempotent)

    def read_before(self, write: Write) -> Request | None:
        return None

    def write(self, write: Write, before: bytes | None) -> Request:
        request = self._request(bytes.fromhex(write.wire), [self._dialect.ack])
        acknowledged = self._dialect.ack is not None
        return replace(request, writes=True, idempotent=write.idempotent, acknowledged=acknowledged)

    def read_back(self, write: Write) -> Request | None:
        point = self._points.get(write.point)
        return self._query([point]) if point and point.request is not None and point.poll_s != NEVER else None

    def shows(self, write: Write, data: bytes) -> bool:
        point = self._points[write.point]
        encoded = text_values.render(point, write.value, self._dialect)
        return text_values.shows(point, encoded, data.decode(self._dialect.encoding))

    def _query(self, points: Sequence[Point]) -> Request:
        assert points[0].request is not None
        return self._request(self._line(points[0].request), list(map(text_values.reply_pattern, points)))

    def _line(self, text: str) -> bytes:
        return (text + self._dialect.terminator).encode(self._dialect.encoding)

    def _request(self, frame: bytes, patterns: Sequence[str | None]) -> Request:
        dialect = self._dialect
        reply = TextReply(
            dialect.reply_terminator.encode(dialect.encoding),
            dialect.encoding,
            tuple(re.compile(pattern) for pattern in patterns if pattern is not None),
            None if dialect.error is None else re.compile(dialect.error),
        )
        # With no acknowledgement an error may still come, and the next request must not take it for its own.
        reply_bytes = _USUAL_REPLY if reply.patterns or reply.error else 0
        return Request(self._unit, frame, _ANY_SHAPE, 0, reply_bytes, text=reply)


class TextFramer(OrderedFramer):
    def __init__(self) -> None:
        super().__init__()
        self._terminator = b"\n"
        self._mid_line = False

    def start(self, request: Request) -> bytes:
        assert request.text is not None
        self._terminator = request.text.terminator
        # The rest of a line that began before this request could pass for a whole reply: "1|2.5" as 2.5.
        self._mid_line = self._mid_line or bool(self.buffer.strip(b"\0\xff\r\n "))
        return super().start(request)

    def _messages(self) -> Iterator[bytes]:
        *lines, self.buffer = self.buffer.split(self._terminator)
        for line in lines:
            cut, self._mid_line = self._mid_line or len(line) > MAX_REPLY, False
            if cut:
                self._junk("junk_bytes", len(line))
            elif line := line.strip(b"\r\n"):
                yield line
        if len(self.buffer) > MAX_REPLY + len(self._terminator):
            self._junk("junk_bytes", len(self.buffer))
            self.buffer, self._mid_line = self.buffer[-len(self._terminator) :], True

    def _judge(self, request: Request, message: bytes) -> Reply | None:
        assert request.text is not None
        try:
            reply = message.decode(request.text.encoding)
        except UnicodeDecodeError:
            return None
        if request.text.error and request.text.error.fullmatch(reply):
            return Fault(Trouble.EXCEPTION, f"The device answered {reply[:80]!r}.", refused=True)
        return message if any(pattern.fullmatch(reply) for pattern in request.text.patterns) else None

    def _contrast(self, request: Request, came: bytes) -> str:
        assert request.text is not None
        expected = f"{request.text.patterns[0].pattern!r}, then {request.text.terminator!r}"
        return f"Expected {expected}; got {came[:80]!r}."
