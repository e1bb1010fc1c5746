"""Where the control socket is, and the client's end of it. It imports little, so that the CLI starts fast."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fieldq.errors import Error, Refusal

FILE = "control.sock"


@contextmanager
def socket_path(state_dir: Path) -> Iterator[str]:
    """A short name for the socket, whose own path may be longer than the 107 bytes that Unix allows."""
    folder = os.open(state_dir, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{FILE}"
    finally:
        os.close(folder)


def call(state_dir: Path, op: str, **arguments: Any) -> Iterator[dict[str, Any]]:
    """The daemon's lines, as they come. Raises OSError if it cannot be reached, and Refusal."""
    with socket.socket(socket.AF_UNIX) as connection:
        with socket_path(state_dir) as path:
            connection.connect(path)
        connection.sendall(json.dumps({"op": op} | arguments).encode() + b"\n")
        with connection.makefile("rb") as lines:
            for line in lines:
                answer = json.loads(line)
                if answer.get("refused"):
                    raise Refusal(Error(answer["error"]), answer["detail"], answer.get("retry_after_s"))
                yield answer
