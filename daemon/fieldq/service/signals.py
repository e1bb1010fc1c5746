"""Signals, from before the slow imports until the process is gone. None of them gets its default action."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_STOPS = (signal.SIGTERM, signal.SIGINT)


def while_starting() -> None:
    """A stop ends the process, which has nothing to finish yet. A reload waits for `handled`."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    for number in _STOPS:
        # An exception would be lost if it were raised inside a finalizer.
        signal.signal(number, lambda *_: os._exit(0))


@contextmanager
def handled(
    loop: "AbstractEventLoop", stop: Callable[[], None], reload: Callable[[], None]
) -> Iterator[None]:
    handlers = dict.fromkeys(_STOPS, stop) | {signal.SIGHUP: reload}
    for number, handler in handlers.items():
        loop.add_signal_handler(number, handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    try:
        yield
    finally:
        for number in handlers:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_IGN)
