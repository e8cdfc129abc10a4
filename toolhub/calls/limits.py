"""Rate limits, counted in memory as token buckets."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

_PERIODS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_RATE = re.compile(rf"\s*([1-9][0-9]{{0,11}})\s*(?:/|per)\s*({'|'.join(_PERIODS)})\s*", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Rate:
    """A burst of up to `count` calls, given back evenly over the period."""

    count: int
    period: str
    per_second: float

    @classmethod
    def parse(cls, text: str) -> "Rate":
        if not (match := _RATE.fullmatch(text)):
            raise ValueError("Write a rate as a count per second, minute, hour or day, such as 600/minute.")
        count, period = int(match[1]), match[2].lower()
        return cls(count, period, count / _PERIODS[period])

    def __str__(self) -> str:
        return f"{self.count}/{self.period}"


@dataclass(slots=True)
class _Bucket:
    used: float
    at: float
    rate: Rate

    def drain(self, now: float) -> None:
        self.used = max(0.0, min(self.used, self.rate.count) - (now - self.at) * self.rate.per_second)
        self.at = now


class Limiter:
    def __init__(self) -> None:
        self._buckets: dict[Hashable, _Bucket] = {}

    def take(self, name: Hashable, rate: Rate, now: float) -> float:
        """Count one call. Answers 0, or the seconds to wait when the call is over the limit."""
        bucket = self._buckets.get(name)
        if bucket is None:
            bucket = self._buckets[name] = _Bucket(0, now, rate)
        bucket.rate = rate
        bucket.drain(now)
        if (excess := bucket.used + 1 - rate.count) > 0:
            return excess / rate.per_second
        bucket.used += 1
        return 0

    def forget_idle(self, now: float) -> None:
        for bucket in self._buckets.values():
            bucket.drain(now)
        self._buckets = {name: bucket for name, bucket in self._buckets.items() if bucket.used}
