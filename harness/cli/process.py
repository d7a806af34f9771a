"""The program's start and end. It imports little, so that Ctrl-C is handled from the outset."""

import os
import signal
import sys
from collections.abc import Callable, Sequence

INTERRUPTED = 130
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_OBJECTS_BETWEEN_COLLECTIONS = 10_000
_received: list[int] = []


def was_interrupted() -> bool:
    return bool(_received)


def _interrupt(number: int, frame: object) -> None:
    # Cleaning up takes a moment, and a second signal would abandon it.
    if not _received:
        _received.append(number)
        raise KeyboardInterrupt


def _unraisable(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an interrupt that comes inside a finaliser, so it is sent again."""
    if lost.exc_type is KeyboardInterrupt:
        _received.clear()
        signal.signal(signal.SIGALRM, _interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
    else:
        sys.__unraisablehook__(lost)


def run_and_exit(command: Callable[[Sequence[str]], int]) -> None:
    """Call `command` with the program's arguments, and exit with the code that it returns."""
    try:
        for ending in _ENDINGS:
            if ending != signal.SIGHUP or signal.getsignal(ending) is not signal.SIG_IGN:  # nohup
                signal.signal(ending, _interrupt)
        sys.unraisablehook = _unraisable
        _prepare()
        code = command(sys.argv[1:])
    except BaseException:
        if not was_interrupted():
            raise
        code = INTERRUPTED
    for ending in _ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    _drop_unwritable_output()
    sys.exit(code)


def _prepare() -> None:
    import atexit
    import gc

    # Looking for pydantic plugins reads every installed package's metadata.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # The collection at exit would take a fifth of a short command's time, and free nothing needed.
    atexit.register(gc.freeze)
    # A large matrix makes many objects that all stay in use, and each collection walks them again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:  # closed; the next file to be opened would take its number
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r"))
        elif descriptor:
            getattr(sys, name).reconfigure(errors="replace")


def _drop_unwritable_output() -> None:
    """Python would try to write it again at exit, and print a traceback."""
    for stream in (sys.stdout, sys.stderr):
        try:
            if stream:
                stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
