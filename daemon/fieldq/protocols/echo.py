"""Lines that hear their own requests, as many two-wire adapters do.

The echo of functions 5, 6 and 22 equals their success reply, so a write can be trusted only once it is
known whether the line echoes. That is declared with `echo: true`, or learned from reads.
"""

from dataclasses import replace
from enum import Enum, auto

from fieldq.protocols.framer import MAX_HEARD
from fieldq.protocols.messages import Fault, Reply, Request

UNDECLARED = "The line hears its own requests, so no write can be confirmed. Set `echo: true` on the line."


class Echo(Enum):
    DECLARED = auto()
    UNKNOWN = auto()
    ABSENT = auto()
    DETECTED = auto()


class EchoFilter:
    def __init__(self, declared: bool) -> None:
        self.state = Echo.DECLARED if declared else Echo.UNKNOWN
        self._sent = self._held = self._heard = b""
        self._awaiting = self._removed = False

    def reset(self) -> None:
        """The link was closed, and the next one may be another adapter."""
        self._awaiting = False
        if self.state is not Echo.DECLARED:
            self.state = Echo.UNKNOWN

    def start(self, frame: bytes) -> None:
        self._sent = frame
        self._held = self._heard = b""
        self._removed = False
        self._awaiting = self.state is not Echo.ABSENT

    @property
    def may_have_eaten_reply(self) -> bool:
        return self._removed and self.state is Echo.UNKNOWN

    def feed(self, data: bytes) -> bytes:
        """What is left of the data without the echo."""
        if self._awaiting:
            data = self._remove(self._held + data)
        if len(self._heard) < MAX_HEARD:
            self._heard += data
        return data

    def finish(self, request: Request, reply: Reply) -> Reply:
        """Learns from a transaction that has ended, and explains its fault if the echo does."""
        fault = reply if isinstance(reply, Fault) and not reply.code else None
        if self.state is Echo.DECLARED:
            if fault and self._awaiting:
                hint = "`echo: true` is set, but the request's echo did not come."
                return replace(fault, detail=f"{fault.detail} {hint}")
        elif request.writes:
            if fault and self.may_have_eaten_reply and not self._heard:
                return replace(fault, detail="The reply may be the request's own echo.", maybe_echo=True)
        else:
            self._learn(self._heard if isinstance(reply, Fault) else self._besides(reply))
            if fault and self.state is Echo.DETECTED:
                return replace(fault, detail=f"{fault.detail} {UNDECLARED}")
        return reply

    def _remove(self, data: bytes) -> bytes:
        self._held = b""
        if self.state is Echo.DECLARED:
            _, found, after = data.partition(self._sent)
            self._awaiting = not found
            self._held = b"" if found else data[-len(self._sent) :]
            return after
        # A reply can begin like its request, so only a whole copy is taken out. Drivers that switch
        # direction add stray 00 or FF bytes.
        for start in range(min(len(data) - len(data.lstrip(b"\0\xff")), 8) + 1):
            if data.startswith(self._sent, start):
                self._awaiting, self._removed = False, True
                return data[start + len(self._sent) :]
            if self._sent.startswith(data[start:]):
                self._held = data
                return b""
        self._awaiting = False
        return data

    def _besides(self, data: bytes) -> bytes:
        """What was heard before the reply that holds `data`, with that reply's header."""
        return self._heard[: max(self._heard.rfind(data), 0)] if data in self._heard else self._heard

    def _learn(self, other: bytes) -> None:
        half = max(len(self._sent) // 2, 4)
        if self._removed or self._sent in other:
            self.state = Echo.DETECTED
        elif not self._held and self._sent[-half:] not in other and self._sent[: half + 1] not in other:
            self.state = Echo.ABSENT
