"""TCP, TLS and UDP links."""

import asyncio
import os
import socket
import ssl
import struct
from collections.abc import Callable

from fieldq.lines.link import CannotOpen, tls_context
from fieldq.plant import Address, Line, Tls, Transport

_ABORT_ON_CLOSE = struct.pack("ii", 1, 0)
# Past this, the kernel stops trying to deliver a request: a write must not arrive after an outage.
_GIVE_UP_SENDING_MS = 3000
_NOTHING_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
# Above the largest TLS record, so that no decrypted bytes wait where the selector cannot see them.
_TLS_READ = 17 * 1024


class SocketLink:
    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._stream = sock.type == socket.SOCK_STREAM
        # Python takes a small buffer from its own pool, and nearly every reply fits one.
        small = self._stream and not isinstance(sock, ssl.SSLSocket)
        self._read_size = 448 if small else _TLS_READ

    def watch(self, readable: Callable[[], None]) -> None:
        asyncio.get_running_loop().add_reader(self._socket.fileno(), readable)

    def receive(self) -> bytes:
        try:
            data = self._socket.recv(self._read_size)
        except _NOTHING_YET:
            return b""
        if not data and self._stream:
            raise ConnectionError("the device closed the connection")
        return data

    def send(self, frame: bytes) -> None:
        if self._socket.send(frame) < len(frame):
            raise ConnectionError("the device takes no more data")

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket.fileno())
        self._socket.close()


async def connect(line: Line) -> SocketLink:
    assert line.address is not None
    try:
        async with asyncio.timeout(line.connect_timeout_s):
            sock = await _reach(line.address, line.transport)
            if line.transport is Transport.TLS:
                sock = await _secure(sock, line.tls or Tls(), line.address.host)
    except TimeoutError as error:
        raise CannotOpen(f"{line.address} did not accept a connection in time.") from error
    except ssl.SSLError as error:
        reason = getattr(error, "verify_message", None) or error.reason or error
        raise CannotOpen(f"TLS with {line.address} failed: {reason}.") from error
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 and not error.filename else error
        raise CannotOpen(f"Cannot connect to {line.address}: {reason}.") from error
    return SocketLink(sock)


async def _reach(address: Address, transport: Transport) -> socket.socket:
    loop = asyncio.get_running_loop()
    kind = socket.SOCK_DGRAM if transport is Transport.UDP else socket.SOCK_STREAM
    try:
        # A numeric address must not queue for a thread behind names that a dead DNS server holds up.
        found = socket.getaddrinfo(address.host, address.port, type=kind, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        found = await loop.getaddrinfo(address.host, address.port, type=kind)
    for position, (family, _, _, _, target) in enumerate(found, start=1):
        sock = socket.socket(family, kind)
        try:
            sock.setblocking(False)
            if kind == socket.SOCK_STREAM:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _GIVE_UP_SENDING_MS)
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _ABORT_ON_CLOSE)
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
            await loop.sock_connect(sock, target)
            return sock
        except BaseException as error:
            sock.close()
            if position == len(found) or not isinstance(error, OSError):
                raise
    raise OSError("the name has no address")


async def _secure(plain: socket.socket, tls: Tls, host: str) -> socket.socket:
    loop = asyncio.get_running_loop()
    with plain:
        context = await asyncio.to_thread(tls_context, tls)
        sock = context.wrap_socket(
            plain, server_hostname=tls.server_name or host, do_handshake_on_connect=False
        )
    try:
        while True:
            try:
                sock.do_handshake()
                return sock
            except ssl.SSLWantReadError:
                watch, unwatch = loop.add_reader, loop.remove_reader
            except ssl.SSLWantWriteError:
                watch, unwatch = loop.add_writer, loop.remove_writer
            ready = asyncio.Event()
            watch(sock.fileno(), ready.set)
            try:
                await ready.wait()
            finally:
                unwatch(sock.fileno())
    except BaseException:
        sock.close()
        raise
