"""An event loop whose short timers are on time."""

import asyncio
import select
import selectors

_PRECISE_BELOW_S = 0.01


class _PreciseSelector(selectors.EpollSelector):
    """epoll rounds a timeout up to a millisecond, a quarter of t3.5 at 9600 baud. select does not."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout and timeout < _PRECISE_BELOW_S:
            if not select.select([self], [], [], timeout)[0]:
                return []
            timeout = 0
        return super().select(timeout)


def new_loop() -> asyncio.AbstractEventLoop:
    return asyncio.SelectorEventLoop(_PreciseSelector())
