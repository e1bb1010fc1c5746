"""Modbus requests for a device's points, whatever the framing."""

import struct
from collections.abc import Sequence
from dataclasses import replace

from fieldq.plant import NEVER, Device, Point, Protocol, Table
from fieldq.protocols import pymodbus_adapter as adapter
from fieldq.protocols import values
from fieldq.protocols.messages import Block, Fault, MayRead, Request, Write, sample
from fieldq.timing.stamps import Trouble

READ_FUNCTION = {Table.COIL: 1, Table.DISCRETE: 2, Table.HOLDING: 3, Table.INPUT: 4}
MASK_WRITE = 22

# Diagnostics, "return bus message count": it touches no register, and a device without it says so. With
# the usual 0000 as its data, a count of 0 would look like an echo. A device that minds says so too.
_MESSAGE_COUNT = bytes.fromhex("08 000B A55A")
# A read of no registers, to which the standard's answer is exception 3.
_READ_NOTHING = bytes.fromhex("03 0000 0000")
_NOT_EXECUTED = (1, 2, 3, 6)
_EXCEPTIONS = {
    1: "illegal function",
    2: "illegal data address",
    3: "illegal data value",
    4: "device failure",
    5: "acknowledged, still working",
    6: "device busy",
    8: "memory parity error",
    10: "gateway path unavailable",
    11: "the gateway's target did not answer",
}


def exception(code: int) -> Fault:
    detail = f"The device answered with exception {code} ({_EXCEPTIONS.get(code, 'not defined by Modbus')})."
    return Fault(Trouble.EXCEPTION, detail, code, refused=code in _NOT_EXECUTED)


def judge(request: Request, message: bytes) -> bytes | Fault | None:
    """The data or exception in a unit and PDU, or None if they are no reply to this request."""
    if message[0] != request.unit and not request.any_unit:
        return None
    if len(message) == 1 + request.reply_size and message.startswith(request.shape, 1):
        return message[1 + len(request.shape) :]
    if len(message) == 3 and message[1] == request.shape[0] | 0x80:
        return exception(message[2])
    return None


class ModbusDriver:
    def __init__(self, device: Device, protocol: Protocol) -> None:
        self._device = device
        self._protocol = protocol

    def read(self, table: Table, start: int, count: int, points: Sequence[Point]) -> tuple[Request, Block]:
        return self.read_raw(table, start, count), values.Decoder(points, start, count)

    def read_raw(self, table: Table, start: int, count: int) -> Request:
        function = READ_FUNCTION[table]
        size = (count + 7) // 8 if table.holds_bits else 2 * count
        return self._request(adapter.read_pdu(function, start, count), bytes([function, size]), 2 + size)

    def probes(self, points: Sequence[Point], may_read: MayRead) -> list[Request]:
        reads = list(dict.fromkeys((p.table, p.address, p.count) for p in sample(points)))
        probes = [replace(self.read_raw(*read), probe=True) for read in reads]
        if self._protocol is Protocol.MODBUS_TCP or self._device.broadcast:
            return probes
        others = []
        for table, start, count in reads[:1]:
            other = count + 8 if table.holds_bits else 2 if count != 2 else 4
            if start + other <= 0x10000 and may_read(table, start, other):
                others.append(self.read_raw(table, start, other))
            elif count == 2:
                others.append(self.read_raw(table, start, 1))
        others.append(replace(self._request(_MESSAGE_COUNT, _MESSAGE_COUNT[:3], 5), loops_back=True))
        if not reads:
            others.append(self._request(_READ_NOTHING, bytes([3, 0]), 2))
        return probes + [replace(request, probe=True, speculative=True) for request in others]

    def encode(self, point: Point, value: object) -> Write:
        encoded = values.encode(point, value)
        assert point.write is not None and isinstance(value, bool | int | float | str)
        address = point.address if point.write.address is None else point.write.address
        function = point.write.function or (5 if point.table.holds_bits else 6 if point.count == 1 else 16)
        if encoded.mask is None:
            wire = adapter.write_pdu(function, address, encoded.data)
        else:
            wire = adapter.mask_write_pdu(address, ~encoded.mask & 0xFFFF, int.from_bytes(encoded.data))
            if function != MASK_WRITE:
                # Read, then write: kept as the mask write that it stands for, behind the function to use.
                wire = bytes([0, function]) + wire
        return Write(point.name, value, encoded.raw, wire.hex(), point.write.idempotent)

    def read_before(self, write: Write) -> Request | None:
        return self._read_point(self._device.points[write.point]) if write.wire.startswith("00") else None

    def write(self, write: Write, before: bytes | None) -> Request:
        pdu = bytes.fromhex(write.wire)
        if before is not None:
            function, address, keep, bits = struct.unpack(">xBxHHH", pdu)
            pdu = adapter.write_pdu(function, address, (int.from_bytes(before) & keep | bits).to_bytes(2))
        echo = pdu if pdu[0] == MASK_WRITE else pdu[:5]
        request = self._request(pdu, echo[:1] if "write_echo" in self._device.lenient else echo, len(echo))
        if self._device.broadcast:
            request = replace(request, reply_bytes=0, acknowledged=False)
        return replace(request, writes=True, idempotent=write.idempotent)

    def read_back(self, write: Write) -> Request | None:
        point = self._device.points.get(write.point)
        return None if point is None or point.poll_s == NEVER else self._read_point(point)

    def shows(self, write: Write, data: bytes) -> bool:
        point = self._device.points[write.point]
        return values.holds(point, values.encode(point, write.value), data)

    def _read_point(self, point: Point) -> Request:
        return self.read_raw(point.table, point.address, point.count)

    def _request(self, pdu: bytes, shape: bytes, reply_size: int) -> Request:
        device = self._device
        frame = adapter.frame(self._protocol, device.unit, pdu)
        per_byte = 2 if self._protocol is Protocol.MODBUS_ASCII else 1
        return Request(
            device.unit,
            frame,
            shape,
            reply_size,
            len(frame) + per_byte * (reply_size - len(pdu)),
            any_unit="unit" in device.lenient,
            any_transaction_id="transaction_id" in device.lenient,
        )
