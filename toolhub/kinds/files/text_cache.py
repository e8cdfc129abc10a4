"""Caches the text of documents for each tenant, within one size for the whole process."""

import threading
from collections import Counter

#: An entry counts as at least this, which bounds their number.
_LEAST_BYTES = 20_000
_Key = tuple[int, ...]


class TextCache:
    """When it is full, the tenant that holds the most loses its oldest entry."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._texts: dict[int, dict[_Key, bytes]] = {}
        self._sizes: Counter[int] = Counter()

    def get(self, tenant: int, key: _Key) -> bytes | None:
        return self._texts.get(tenant, {}).get(key)

    def put(self, tenant: int, key: _Key, text: bytes) -> None:
        with self._lock:
            if key in (texts := self._texts.setdefault(tenant, {})):
                return
            texts[key] = text
            self._sizes[tenant] += max(len(text), _LEAST_BYTES)
            while self._sizes.total() > self._max_bytes:
                self._evict_from(self._sizes.most_common(1)[0][0])

    def _evict_from(self, tenant: int) -> None:
        texts = self._texts[tenant]
        self._sizes[tenant] -= max(len(texts.pop(next(iter(texts)))), _LEAST_BYTES)
        if not texts:
            del self._texts[tenant], self._sizes[tenant]
