"""Keeping a line's link open: on demand, and with backoff."""

import asyncio
import logging
from collections.abc import Callable

from fieldq.lines.context import Context
from fieldq.lines.link import Link
from fieldq.plant import Line
from fieldq.throttle import QuietLog

_FIRST_DELAY_S = 0.1
_MAX_DELAY_S = 5.0


class Connection:
    def __init__(
        self,
        line: Line,
        context: Context,
        log: QuietLog,
        readable: Callable[[], None],
        changed: Callable[[], None],
    ) -> None:
        self._line = line
        self._context = context
        self._log = log
        self._readable = readable
        self._changed = changed
        self._attempt: asyncio.Task[None] | None = None
        self._hurry = asyncio.Event()
        self._delay_s = 0.0
        self.link: Link | None = None
        self.problem: str | None = None
        """Why the last attempt to open it failed."""
        self.usable_at = 0.0
        self.answers = 0
        """How many requests have been answered on this link."""
        self.hang_ups = 0
        """How many links in a row the other end has closed right after their first answer."""
        self.opened = 0

    def open(self, urgent: bool) -> None:
        if self._attempt is None:
            self._attempt = self._context.loop.create_task(self._open())
        if urgent:
            self._hurry.set()

    def close(self, paced: bool) -> None:
        """`paced`: a timeout has passed on this link, so opening the next one at once is no busy loop."""
        if self._attempt:
            self._attempt.cancel()
            self._attempt = None
        if link := self.link:
            self.link = None
            link.close()
            self._back_off(reset=self.answers > 0 or paced)

    def _back_off(self, reset: bool) -> None:
        self._delay_s = 0.0 if reset else min(max(2 * self._delay_s, _FIRST_DELAY_S), _MAX_DELAY_S)

    async def _open(self) -> None:
        now = self._context.clock.now
        if self._delay_s:
            await asyncio.sleep(_FIRST_DELAY_S)
            try:
                async with asyncio.timeout(self._delay_s - _FIRST_DELAY_S):
                    await self._hurry.wait()
            except TimeoutError:
                pass
        self._hurry.clear()
        try:
            link = await self._context.open_link(self._line)
        except Exception as error:
            if str(error) != self.problem:
                self._log.say(now(), logging.WARNING, str(error), trace=not isinstance(error, OSError))
            self.problem = str(error)
            self._back_off(reset=False)
        else:
            if self.problem or not self.opened:
                self._log.say(now(), logging.INFO, f"{self._line.endpoint} is open")
            self.link, self.problem, self.answers = link, None, 0
            self.opened += 1
            self.usable_at = now() + self._line.connect_delay_s
            link.watch(self._readable)
        self._attempt = None
        self._changed()
