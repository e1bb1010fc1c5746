"""Which probe to send to a device that has missed a request, or whose late reply could be mistaken."""

import math

from fieldq.protocols.messages import Reply, Request

_MAX_REST_TIMEOUTS = 10


class Prober:
    """Tries its probes in turn, and stays with one that gets data.

    A probe whose reply is unlike the wanted one puts the device provably back in step. Some devices
    answer no such probe. For those the fallback is time: once they have shown life, or have no probe left
    to show it with, late replies are written off after a rest that grows with how late they could be.
    """

    __slots__ = ("_probes", "_since", "_timeout_s", "_tried", "_turn", "forget_at")

    def __init__(self, probes: list[Request], timeout_s: float) -> None:
        self._probes = probes
        self._timeout_s = timeout_s
        self._turn = self._tried = 0
        self._since = math.inf
        self.forget_at = math.inf

    def missed(self, sent: float) -> None:
        self._since = min(self._since, sent)

    def in_step(self) -> None:
        self._since = self.forget_at = math.inf
        self._tried = 0

    def any(self, avoid: bytes | None) -> Request | None:
        """A probe for a sign of life. Those with the reply shape to avoid come last in the round."""
        ordered = sorted(self._probes, key=lambda probe: probe.shape == avoid)
        return ordered[self._turn % len(ordered)] if ordered else None

    def unlike(self, wanted: Request, now: float) -> Request | None:
        """A probe that clears the way for `wanted`. None: wait until `forget_at`."""
        probes = [probe for probe in self._probes if probe.shape != wanted.shape]
        if self._tried < len(probes):
            return probes[self._turn % len(probes)]
        if self.forget_at == math.inf:
            lateness_s = max(now - self._since, self._timeout_s)
            self.forget_at = now + min(2 * lateness_s, _MAX_REST_TIMEOUTS * self._timeout_s)
        return None

    def result(self, reply: Reply, clearing: bool, shows_life: bool) -> None:
        if not isinstance(reply, bytes):
            self._turn += 1
            self._tried += clearing and not shows_life
