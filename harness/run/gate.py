"""Let so many engines onto a device at once."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Gate:
    """Those who come `ahead` enter before the others, and otherwise nobody overtakes."""

    def __init__(self, room: int) -> None:
        self._room, self._free = room, room
        self._line: list[tuple[bool, int]] = []
        self._arrivals, self._changed = itertools.count(), threading.Condition()

    @property
    def waiting(self) -> int:
        return len(self._line)

    @contextmanager
    def entered(self, *, alone: bool = False, ahead: bool = False) -> Iterator[None]:
        places = self._room if alone else 1
        with self._changed:
            ticket = not ahead, next(self._arrivals)
            self._line.append(ticket)
            self._changed.wait_for(lambda: ticket == min(self._line) and self._free >= places)
            self._line.remove(ticket)
            self._free -= places
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._free += places
                self._changed.notify_all()
