"""Notes, kept off the store's disk, that a critical action went out before it was stored.

If the daemon dies then, the store still lists the commands that the action overtook as waiting.
"""

import hashlib
import logging
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

from fieldq.commands.store import Change, Store

log = logging.getLogger("fieldq.commands")


class Markers:
    def __init__(self, runtime_dir: Path) -> None:
        self._folder = runtime_dir
        self._unstored: Counter[str] = Counter()

    def leave(self, device: str) -> None:
        self._unstored[device] += 1
        try:
            self._folder.mkdir(exist_ok=True)
            self._path(device).touch()
        except OSError as error:
            log.error("cannot leave a marker for %s: %s", device, error)

    def found(self, device: str) -> bool:
        return self._path(device).exists()

    def lift_when_stored(self, device: str, store: Store) -> None:
        store.submit(Change(lambda batch: None, partial(self._lift, device)))

    def lift_all_when_stored(self, store: Store) -> None:
        """At start-up, once the commands that they concern are held."""
        self._unstored.clear()
        store.submit(Change(lambda batch: None, partial(self._remove, list(self._folder.glob("unstored-*")))))

    def _lift(self, device: str) -> None:
        self._unstored[device] -= 1
        self._remove([self._path(device)])

    def _remove(self, paths: list[Path]) -> None:
        needed = {self._path(device) for device in +self._unstored}
        for path in set(paths) - needed:
            with suppress(OSError):
                path.unlink()

    def _path(self, device: str) -> Path:
        return self._folder / f"unstored-{hashlib.blake2b(device.encode(), digest_size=8).hexdigest()}"
