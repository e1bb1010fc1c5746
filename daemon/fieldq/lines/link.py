"""An open path to a line's devices, read and written without blocking."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from typing import Protocol

from fieldq.plant import Line, Tls, Transport


class Link(Protocol):
    def watch(self, readable: Callable[[], None]) -> None:
        """Calls back whenever `receive` may have something to say."""

    def receive(self) -> bytes:
        """What has come, which may be nothing. Raises OSError once the link is gone."""

    def send(self, frame: bytes) -> None:
        """Hands the whole frame to the kernel, or raises OSError."""

    def close(self) -> None:
        """Discards whatever is not sent yet, so that no write is delivered late."""


NO_PERMISSION = "no permission"
IN_USE = "in use by another program"


class CannotOpen(OSError):
    """Its text says why, and what to do."""


Opener = Callable[[Line], Awaitable[Link]]


async def open_link(line: Line) -> Link:
    """Raises CannotOpen."""
    if line.transport is Transport.SERIAL:
        from fieldq.lines.serial_port import SerialLink

        # A USB adapter that is failing can block `open` for seconds.
        return await asyncio.to_thread(SerialLink, line)
    from fieldq.lines.network import connect

    return await connect(line)


def tls_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=tls.ca)
    if tls.cert:
        # An encrypted key would make OpenSSL wait for a passphrase on the terminal.
        context.load_cert_chain(tls.cert, tls.key, password="")
    return context
