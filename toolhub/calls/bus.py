"""Carries small messages, such as a cancellation, to the process that can act on them."""

from collections.abc import Callable
from typing import Any

Listener = Callable[[Any], None]


class Bus:
    def __init__(self) -> None:
        self._listeners: dict[str, list[Listener]] = {}

    def listen(self, topic: str, listener: Listener) -> None:
        self._listeners.setdefault(topic, []).append(listener)

    def leave(self, topic: str, listener: Listener) -> None:
        self._listeners[topic].remove(listener)
        if not self._listeners[topic]:
            del self._listeners[topic]

    async def publish(self, topic: str, message: Any = None) -> None:
        for listener in self._listeners.get(topic, [])[:]:
            listener(message)
