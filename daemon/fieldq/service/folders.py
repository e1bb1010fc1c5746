"""The daemon's state and runtime directories."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class CannotStart(Exception):
    pass


@contextmanager
def lock_state_dir(state_dir: Path) -> Iterator[None]:
    """The lock is on the directory itself, so that a card that is full or read-only still starts."""
    try:
        state_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
        folder = os.open(state_dir, os.O_RDONLY)
    except OSError as error:
        raise CannotStart(f"The state directory {state_dir} cannot be used: {error.strerror}.") from error
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise CannotStart(
                f"Another fieldq is already running with the state directory {state_dir}."
            ) from error
        yield
    finally:
        os.close(folder)


def runtime_dir(state_dir: Path) -> Path:
    """A folder in memory that outlasts the process, for when the state directory's disk hangs."""
    if from_systemd := os.environ.get("RUNTIME_DIRECTORY"):
        return Path(from_systemd.split(":")[0])
    name = hashlib.blake2b(os.fsencode(state_dir.resolve()), digest_size=8).hexdigest()
    shared = "/dev/shm" if os.access("/dev/shm", os.W_OK) else tempfile.gettempdir()
    own = Path(shared) / f"fieldq-{os.getuid()}"
    own.mkdir(mode=0o700, exist_ok=True)
    if own.lstat().st_uid != os.getuid():
        raise CannotStart(f"{own} belongs to another user. Remove it, or set RUNTIME_DIRECTORY.")
    return own / name
