"""How the drivers tell a front end what is going on."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.results.record import Result


class Observer:
    """Ignores everything; the command line overrides it. Called from several threads."""

    def say(self, message: str) -> None:
        pass

    def planned(self, count: int) -> None:
        pass

    @contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        yield

    def finished(self, result: Result, reused: bool) -> None:
        pass
