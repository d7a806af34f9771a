"""Child processes on this machine: bounded logs, and nothing left behind."""

import os
import resource
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import psutil

from harness.machine.load import AwakeClock
from harness.machine.ownership import OWNER_VARIABLE, kill_marked, marked_processes, new_mark
from harness.support import cancellation

LOG_END_BYTES = 1 << 20
LATEST_LOG_BYTES = 1 << 16
_GRACE_SECONDS = 3
_KILLED = 128 + signal.SIGKILL
_ENDED_FROM_OUTSIDE = (129, 130, 137, 143)


@dataclass(frozen=True)
class Exit:
    code: int  # 128 + N after signal N

    def __str__(self) -> str:
        if self.code - 128 in set(signal.Signals):
            return f"was ended by {signal.Signals(self.code - 128).name} (exit {self.code})"
        return f"exited with status {self.code}"


class Ending(Protocol):
    def exit(self) -> Exit | None: ...


def wait_for_exit(process: Ending, timeout: float) -> Exit | None:
    clock, step = AwakeClock(), 0.005
    while (ended := process.exit()) is None and clock.seconds() < timeout:
        cancellation.pause(step := min(step * 1.3, 0.2))
    return ended


class BoundedLog:
    """Keeps the start and the end of any amount of output."""

    def __init__(self) -> None:
        self._head, self._tail, self._dropped = bytearray(), bytearray(), 0
        self._lock = threading.Lock()

    def add(self, data: bytes) -> None:
        with self._lock:
            room = LOG_END_BYTES - len(self._head)
            self._head += data[:room]
            self._tail += data[room:]
            excess = max(0, len(self._tail) - LOG_END_BYTES)
            del self._tail[:excess]
            self._dropped += excess

    def text(self) -> str:
        with self._lock:
            gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
            return (self._head + gap + self._tail).decode(errors="replace")


class Child:
    """A command in a session of its own, with its output in a bounded log.

    With `grace`, `kill` first sends SIGTERM, and waits up to that many seconds for it to end.
    """

    def __init__(
        self, command: Sequence[str], env: Mapping[str, str], cwd: Path, grace: float = 0
    ) -> None:
        self._grace, self._was_asked_to_end, self._ending = grace, False, threading.Lock()
        self._mark = new_mark()
        self._log = BoundedLog()
        self._popen = _spawn(command, {**env, OWNER_VARIABLE: self._mark}, cwd, subprocess.PIPE)
        with suppress(OSError):  # a hunt's crashes would dump gigabytes each
            resource.prlimit(self._popen.pid, resource.RLIMIT_CORE, (0, 0))
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self._popen.stdout is not None
        with self._popen.stdout as pipe:
            while data := os.read(pipe.fileno(), 1 << 16):
                self._log.add(data)

    def exit(self) -> Exit | None:
        code = self._popen.poll()
        if code is None:
            return None
        self._reader.join(0.2)  # for its last words; a child that lives on keeps the pipe open
        if self._was_asked_to_end:  # its answer to our SIGTERM must not pass for someone else's
            return Exit(_KILLED)
        return Exit(code if code >= 0 else 128 - code)

    def log(self) -> str:
        return self._log.text()

    def latest_log(self) -> str:
        return self.log()[-LATEST_LOG_BYTES:]

    def pids(self) -> set[int]:
        """A worker that renames itself, as sglang's do, writes over its marked environment."""
        found = {process.pid for process in marked_processes(self._mark)}
        if self._popen.poll() is None:
            with suppress(psutil.Error):
                first = psutil.Process(self._popen.pid)
                found |= {process.pid for process in (first, *first.children(recursive=True))}
        return found

    def interference(self) -> None:
        return None

    def kill(self) -> None:
        with self._ending:  # a watchdog may be ending it already
            try:
                if self._grace:
                    self._ask_to_end()
            finally:
                self._grace = 0
                _kill(self._popen, self._mark)

    def _ask_to_end(self) -> None:
        """`docker run` stops its container only if it is asked. A wrapper script may exit at once,
        while its server still cleans up, so all that the command started is waited for."""
        self._was_asked_to_end = self._popen.poll() is None
        started = set(marked_processes(self._mark))
        if self._was_asked_to_end:
            with suppress(psutil.Error):
                first = psutil.Process(self._popen.pid)
                started |= {first, *first.children(recursive=True)}
            with suppress(ProcessLookupError):  # all at once, or a script would outrun its trap
                os.killpg(self._popen.pid, signal.SIGTERM)
        for process in started:
            with suppress(psutil.Error, ProcessLookupError):
                if not self._was_asked_to_end or os.getpgid(process.pid) != self._popen.pid:
                    process.terminate()
                process.resume()  # a stopped process handles no signal
        deadline = time.monotonic() + self._grace
        while any(map(_is_alive, started)) and time.monotonic() < deadline:
            time.sleep(0.005)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def _spawn(
    command: Sequence[str], env: Mapping[str, str], cwd: Path | None, output: int
) -> "subprocess.Popen[bytes]":
    # Through env(1), a missing program is exit 127 with a message, as it is in a container.
    return subprocess.Popen(
        ["/usr/bin/env", "--", *command],
        env=env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


def _kill(popen: "subprocess.Popen[bytes]", mark: str) -> None:
    if popen.returncode is None:
        # A child may have left both the group and the marked environment.
        descendants = []
        with suppress(psutil.Error):
            descendants = psutil.Process(popen.pid).children(recursive=True)
        with suppress(ProcessLookupError):
            os.killpg(popen.pid, signal.SIGKILL)
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
    popen.wait()  # first, or it would be found again and again while it frees its memory
    kill_marked(mark)


def run_logged(
    command: Sequence[str], log: Path, env: Mapping[str, str], cwd: Path | None = None
) -> tuple[int, str]:
    """Run a build step into `log`, and return its exit status and the end of its output."""
    log.parent.mkdir(parents=True, exist_ok=True)
    mark = new_mark()
    with log.open("a+b", buffering=0) as stream:
        stream.write(f"$ {shlex.join(command)}\n".encode())
        start = stream.tell()
        popen = _spawn(command, {**env, OWNER_VARIABLE: mark}, cwd, stream.fileno())
        try:
            while popen.poll() is None:
                cancellation.pause(0.05)
        finally:
            _ask_to_stop(popen)
            _kill(popen, mark)
        stream.seek(max(start, stream.seek(0, os.SEEK_END) - LOG_END_BYTES))
        output = stream.read().decode(errors="replace")
    # Say so as a builder would, since a step that a signal ends may print nothing.
    status = popen.returncode if popen.returncode >= 0 else 128 - popen.returncode
    return popen.returncode, output + f"\nexit code: {status}" * (status in _ENDED_FROM_OUTSIDE)


def _ask_to_stop(popen: "subprocess.Popen[bytes]") -> None:
    """buildx cancels its build in the Docker engine only if it is given the chance."""
    for request in (signal.SIGINT, signal.SIGTERM):
        if popen.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(popen.pid, request)
                popen.wait(_GRACE_SECONDS)


def run_on_terminal(command: Sequence[str], env: Mapping[str, str], cwd: Path | None) -> int:
    """Ctrl-C there is meant for the command, and must not end the harness."""
    mark = new_mark()
    usual = signal.signal(signal.SIGINT, lambda *ignored: None)
    try:
        started = ["/usr/bin/env", "--", *command]
        return subprocess.call(started, env={**env, OWNER_VARIABLE: mark}, cwd=cwd)
    finally:
        signal.signal(signal.SIGINT, usual)
        kill_marked(mark)
