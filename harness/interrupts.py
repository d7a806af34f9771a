"""One switch that every waiting thread watches, so that Ctrl-C ends them all promptly."""

import threading

requested = threading.Event()


class Interrupted(BaseException):
    """Unwinds a worker thread, as KeyboardInterrupt does the main one."""


def pause(seconds: float = 0) -> None:
    if requested.wait(seconds):
        raise Interrupted
