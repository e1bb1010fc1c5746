"""Serial ports. pyserial opens and configures them; reads and writes go straight to the descriptor."""

import asyncio
import errno
import os
import termios
from collections.abc import Callable
from contextlib import suppress

import serial
from serial.rs485 import RS485Settings

from fieldq.lines.link import IN_USE, NO_PERMISSION, CannotOpen
from fieldq.plant import Line

_PORT_ERRORS = (OSError, ValueError, termios.error)
_ADVICE = {
    errno.ENOENT: "does not exist. Is the adapter plugged in?",
    errno.EACCES: f"may not be opened: {NO_PERMISSION}. Add the user to the port's group, usually dialout.",
    errno.EPERM: f"may not be opened: {NO_PERMISSION}. Under systemd, check the unit's DeviceAllow.",
    errno.EBUSY: f"is {IN_USE}.",
    errno.EAGAIN: f"is {IN_USE}.",
}


class SerialLink:
    def __init__(self, line: Line) -> None:
        data_bits, parity, stop_bits = tuple(line.format)
        if os.path.realpath(line.endpoint).startswith("/dev/pts/"):
            # A virtual port, as from socat, carries whole bytes and refuses to be set to anything else.
            data_bits, parity = "8", "N"
        # An inter-byte timeout of 0 sets VMIN to 1: an empty read then means that the port is gone.
        self._port = port = serial.Serial(
            baudrate=line.baud or 0,
            bytesize=int(data_bits),
            parity=parity,
            stopbits=int(stop_bits),
            inter_byte_timeout=0,
            exclusive=True,
        )
        port.port = line.port
        if line.rts is not None:
            port.rts = line.rts
        if line.dtr is not None:
            port.dtr = line.dtr
        if rs485 := line.rs485:
            port.rs485_mode = RS485Settings(
                rts_level_for_tx=rs485.rts_on_send,
                rts_level_for_rx=not rs485.rts_on_send,
                delay_before_tx=rs485.delay_before_s,
                delay_before_rx=rs485.delay_after_s,
            )
        try:
            port.open()
        except _PORT_ERRORS as error:
            settings = f"{line.baud} {line.format}" + (" in RS-485 mode" if line.rs485 else "")
            advice = _ADVICE.get(getattr(error, "errno", 0), f"cannot be set to {settings}: {error}")
            raise CannotOpen(f"{line.port} {advice}") from error
        # FTDI adapters otherwise keep each reply for up to 16 ms. Most other ports have no such mode.
        with suppress(*_PORT_ERRORS):
            port.set_low_latency_mode(True)
        self._fd = port.fileno()

    def watch(self, readable: Callable[[], None]) -> None:
        asyncio.get_running_loop().add_reader(self._fd, readable)

    def receive(self) -> bytes:
        try:
            data = os.read(self._fd, 4096)
        except BlockingIOError:
            return b""
        if not data:
            raise OSError("the port has gone")
        return data

    def send(self, frame: bytes) -> None:
        if os.write(self._fd, frame) < len(frame):
            raise OSError("the port takes no more data")

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._fd)
        with suppress(*_PORT_ERRORS):
            self._port.reset_output_buffer()
        with suppress(*_PORT_ERRORS):
            self._port.close()
