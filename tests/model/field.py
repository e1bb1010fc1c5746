"""Modbus devices in memory, behind a link that can be dropped."""

import asyncio
import struct
from collections import defaultdict, deque

from fieldq.lines.link import CannotOpen
from fieldq_sim.framing import rtu_frame, tcp_frame

TIMEOUT_S = 0.2
SENSORS = {"left": 0, "right": 100}
"""Each read of one of these gives a number that no read has given before."""
EXCEPTIONS = {"refused": 3, "busy": 6, "failure": 4}
EXECUTED = ("answered", "lost", "late", "dropped", "failure")
FATES = ("lost", "ignored", "late", "dropped", "refused", "busy", "failure")


class Field:
    def __init__(self, box, rtu, on_write):
        self._box = box
        self._rtu = rtu
        self._on_write = on_write
        self.registers = defaultdict(int)
        self.fates = {"reads": deque(), "writes": deque()}
        self.readings = [None]
        """By the number that a sensor gave: its unit, its address and the time."""
        self.troubled_at = -100.0
        self.reachable = True
        self.link = None
        self.overlaps = 0
        self.last_request = None
        self._free_at = defaultdict(float)
        self._answered_at = 0.0

    async def open(self, line):
        await asyncio.sleep(0.001)
        if not self.reachable:
            self.troubled_at = self._box.time
            raise CannotOpen("The connection was refused.")
        self.link, self._answered_at = _Link(self), 0.0
        return self.link

    def drop(self):
        self.troubled_at = self._box.time
        if self.link:
            self.link.deliver(None)

    def serve(self, link, frame):
        now = self._box.time
        self.overlaps += now < self._answered_at
        unit, pdu = (frame[0], frame[1:-2]) if self._rtu else (frame[6], frame[7:])
        function, address, word = struct.unpack(">BHH", pdu)
        fates = self.fates["writes" if function == 6 else "reads"]
        fate = fates.popleft() if fates else "answered"
        if function == 6:
            self._box.cross()
            self._on_write(unit, address, word, fate)
            if fate in EXECUTED:
                self.registers[unit, address] = word
            self._box.cross()
        self.last_request = unit, function, address, fate
        if fate in EXCEPTIONS or function not in (3, 6):
            reply = bytes([function | 0x80, EXCEPTIONS.get(fate, 1)])
        elif function == 3:
            words = [self._read(unit, address + offset) for offset in range(word)]
            reply = struct.pack(f">BB{word}H", 3, 2 * word, *words)
        else:
            reply = pdu
        if fate != "answered":
            self.troubled_at = now
        if fate == "dropped":
            self.drop()
        elif fate not in ("lost", "ignored"):
            self._reply(link, frame, unit, reply, 1.5 * TIMEOUT_S if fate == "late" else 0.005)

    def _read(self, unit, address):
        if address not in SENSORS.values():
            return self.registers[unit, address]
        self.readings.append((unit, address, self._box.time))
        return len(self.readings) - 1

    def _reply(self, link, request, unit, pdu, delay_s):
        now = self._box.time
        if self._rtu:
            frame = rtu_frame(unit, pdu)
            # Without ids, a device answers in order.
            delay_s = max(delay_s, self._free_at[unit] + 0.005 - now)
            self._free_at[unit] = now + delay_s
        else:
            frame = tcp_frame(int.from_bytes(request[:2]), unit, pdu)
        if delay_s <= 0.005:
            self._answered_at = now + delay_s - 1e-6
        asyncio.get_running_loop().call_later(delay_s, link.deliver, frame)


class _Link:
    def __init__(self, field):
        self._field = field
        self._data = b""
        self._gone = self._closed = False
        self._readable = lambda: None

    def watch(self, readable):
        self._readable = readable
        self._loop = asyncio.get_running_loop()

    def deliver(self, data):
        """None ends the link."""
        if not self._closed and not self._gone:
            self._gone, self._data = data is None, self._data + (data or b"")
            self._loop.call_soon(lambda: self._closed or self._readable())

    def receive(self):
        if self._gone:
            raise OSError("closed by the other side")
        data, self._data = self._data, b""
        return data

    def send(self, frame):
        if self._gone:
            raise OSError("closed by the other side")
        self._field.serve(self, frame)

    def close(self):
        self._closed = True
