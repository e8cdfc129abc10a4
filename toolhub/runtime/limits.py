"""Rate limits, counted in memory as token buckets. Processes tell each other what they have let through."""

import asyncio
import re
import time
from dataclasses import dataclass

from toolhub.runtime.bus import Bus

SHARE_SECONDS = 0.02
_TOPIC = "limits"
_PERIODS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_RATE = re.compile(rf"\s*([1-9][0-9]{{0,11}})\s*(?:/|per)\s*({'|'.join(_PERIODS)})\s*", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Rate:
    """A burst of up to `count` calls, refilled evenly over the period."""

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
    rate: Rate
    at: float
    #: This exceeds the rate's count when several processes overshot together. The debt is paid before the next call.
    used: float = 0

    def drain(self, now: float) -> None:
        self.used = max(0.0, self.used - (now - self.at) * self.rate.per_second)
        self.at = now


class Limiter:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._buckets: dict[str, _Bucket] = {}
        self._unshared: dict[str, int] = {}
        bus.listen(_TOPIC, self._on_message)

    def take(self, name: str, rate: Rate, now: float) -> float:
        """Count one call. Return 0, or the seconds to wait if the call is over the limit."""
        bucket = self._bucket(name, rate, now)
        if (excess := bucket.used + 1 - rate.count) > 0:
            return excess / rate.per_second
        bucket.used += 1
        if self._bus.shared:
            if not self._unshared:
                asyncio.get_running_loop().call_later(SHARE_SECONDS, self._share)
            self._unshared[name] = self._unshared.get(name, 0) + 1
        return 0

    def forget_idle(self, now: float) -> None:
        for bucket in self._buckets.values():
            bucket.drain(now)
        self._buckets = {name: each for name, each in self._buckets.items() if each.used or name in self._unshared}

    def _bucket(self, name: str, rate: Rate, now: float) -> _Bucket:
        bucket = self._buckets.get(name)
        if bucket is None:
            bucket = self._buckets[name] = _Bucket(rate, now)
        bucket.drain(now)
        if bucket.rate is not rate and bucket.rate != rate:
            bucket.used = min(bucket.used, rate.count)
        bucket.rate = rate
        return bucket

    def _share(self) -> None:
        self._bus.relay(_TOPIC, [(name, str(self._buckets[name].rate), n) for name, n in self._unshared.items()])
        self._unshared = {}

    def _on_message(self, uses: list[tuple[str, str, int]]) -> None:
        for name, rate, calls in uses:
            self._bucket(name, Rate.parse(rate), time.monotonic()).used += calls
