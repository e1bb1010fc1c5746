"""How long a device takes to answer when it is well."""

import math

_FIRST, _LESSON, _MEMORY = 5, 16, 32
_RATIO, _FLOOR_S = 2.5, 0.015
_MAX_DRIFT = 1.5


class Baseline:
    """For one size of request and reply: a long block or a write may take longer than a short read."""

    __slots__ = ("_best_s", "_lesson", "_lessons", "limit_s", "usual_s")

    def __init__(self) -> None:
        self.usual_s = 0.0
        self.limit_s = math.inf
        """A response above this is well above the baseline."""
        self._best_s = math.inf
        self._lessons = 0
        self._lesson: list[float] = []

    def learn(self, responses: list[float]) -> None:
        """Follows a device down freely, but never far up from its best, so that no fault becomes usual."""
        lesson = self._lesson
        lesson += responses[: _LESSON - len(lesson)]
        if self.limit_s == math.inf and len(lesson) >= _FIRST:
            # A few samples say little, so start high. The very first may have woken the device.
            self._set(max(lesson[1:_FIRST]))
        if len(lesson) < _LESSON:
            return
        upper_quartile_s = sorted(lesson)[_LESSON * 3 // 4]
        lesson.clear()
        if upper_quartile_s <= self.limit_s:
            # A long average: a lucky run of quick replies must not set a best that cannot be kept up.
            self._lessons = min(self._lessons + 1, _MEMORY)
            self._set(self.usual_s + (upper_quartile_s - self.usual_s) / self._lessons)

    def _set(self, usual_s: float) -> None:
        self._best_s = min(self._best_s, usual_s)
        self.usual_s = min(usual_s, self._best_s * _MAX_DRIFT)
        self.limit_s = max(self.usual_s * _RATIO, self.usual_s + _FLOOR_S)
