"""Talk to a started engine, against deadlines that no engine outlasts and no pause uses up."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from signal import SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV
from typing import IO, Any

import requests
import urllib3
from tenacity import RetryError, Retrying, retry_if_result, wait_exponential

from harness.checks.outcome import CheckFailed
from harness.diagnose.signatures import fatal_lines
from harness.errors import HarnessError, TransientError
from harness.machine.load import AwakeClock, any_is_stopped, counting_pauses
from harness.runtimes.protocol import Process
from harness.support import cancellation

MAX_REPLY_BYTES = 16 << 20
_LOOK_SECONDS = 1.0  # between looks at the log of an engine that keeps us waiting
_PIDS_KEPT_SECONDS = 10.0  # finding them means a look at every process of the machine
_GRACE_SECONDS = 2.0  # for it to exit or answer after a fatal line
_CRASHES = {128 + number for number in (SIGSEGV, SIGABRT, SIGILL, SIGBUS, SIGFPE)}
_PAUSED_SHARE = 0.25  # of the timeout


class Refused(CheckFailed):
    """The engine answered with an HTTP error."""

    def __init__(self, path: str, status: int, content: str) -> None:
        super().__init__(f"{path} answered {status}: {' '.join(content.split())[:300]}")
        self.status = status


class Lingered(CheckFailed):
    """The engine printed a fatal error, and was then ended by the harness."""

    def __init__(self, line: str) -> None:
        super().__init__(f"the engine printed a fatal error and stopped working: {line}")


class EngineClient:
    def __init__(
        self,
        process: Process,
        timeout: float,
        fatal_log: str | None = None,
        api_key: str | None = None,
    ) -> None:
        self._headers = {"Authorization": f"Bearer {api_key}".encode()} if api_key else {}
        self.process, self.timeout, self._fatal_log = process, timeout, fatal_log
        self._last_status: int | None = None
        self._survived: set[str] = set()
        self._pids: set[int] = set()
        self._pids_good_until = 0.0

    @contextmanager
    def _request(self, method: str, path: str, **sent: Any) -> Iterator[requests.Response]:
        # A new connection each time: a server may close a kept one, which would look like a crash.
        with requests.Session() as session:
            session.trust_env = False  # loopback never goes through a proxy
            session.headers.update(self._headers)
            url = self.process.url + path
            with session.request(method, url, stream=True, allow_redirects=False, **sent) as reply:
                yield reply

    def wait_until_ready(self, path: str) -> None:
        clock = AwakeClock()
        waiting = Retrying(
            retry=retry_if_result(lambda ready: not ready),
            stop=lambda state: clock.seconds() > self.timeout,
            wait=wait_exponential(multiplier=0.005, exp_base=1.2, max=0.25),
            sleep=cancellation.pause,
        )
        hang = f"{path} was not ready within {self.timeout:g} s"
        with self._watchdog(hang, self.timeout + 1):
            try:
                waiting(self._is_ready, path)
            except RetryError:
                answer = f", and answered {self._last_status}" if self._last_status else ""
                raise CheckFailed(hang + answer, "hang") from None

    def _is_ready(self, path: str) -> bool:
        with suppress(requests.RequestException), self._request("GET", path, timeout=2) as reply:
            self._last_status = reply.status_code
            if reply.status_code == 200:
                return True
        if self.process.exit():
            raise CheckFailed("it never got ready")
        return False

    @contextmanager
    def send(
        self, path: str, body: Any = None, upload: IO[bytes] | None = None, method: str = "POST"
    ) -> Iterator[Iterator[bytes]]:
        """Yield the reply's bytes as they come."""
        hang = f"{path} did not finish within {self.timeout:g} s"
        sent = {"data": upload} if upload else {"json": body}
        with self._watchdog(hang, self.timeout) as stopped:
            try:
                with self._request(method, path, timeout=self.timeout + 5, **sent) as reply:
                    chunks = _chunks(path, reply, stopped)
                    if not 200 <= reply.status_code < 300:
                        content = b"".join(chunks).decode(errors="replace")
                        raise Refused(path, reply.status_code, content)
                    yield chunks
            except requests.RequestException:
                raise CheckFailed(f"{path} dropped the connection") from None
            except urllib3.exceptions.HTTPError:
                raise CheckFailed(
                    f"{path} answered {reply.status_code}, and then cut its reply short"
                ) from None

    def _new_fatal_line(self) -> str | None:
        with suppress(HarnessError):  # the thread that waits for the engine will meet it too
            lines = fatal_lines(self.process.latest_log(), self._fatal_log)
            return next((line for line in lines if line not in self._survived), None)
        return None

    def _has_crashed(self) -> bool:
        ended = self.process.exit()
        return bool(self._new_fatal_line() or (ended and ended.code in _CRASHES))

    def _is_suspended(self) -> bool:
        with suppress(HarnessError):
            if time.monotonic() > self._pids_good_until:
                self._pids = self.process.pids()
                self._pids_good_until = time.monotonic() + _PIDS_KEPT_SECONDS
            return any_is_stopped(self._pids)
        return False

    @contextmanager
    def _watchdog(self, hang: str, seconds: float) -> Iterator[threading.Event]:
        """Kill the engine at the deadline. A read timeout never fires while bytes trickle in."""
        finished, stopped, switch = threading.Event(), threading.Event(), cancellation.current()
        fatal: list[str] = []
        was_suspended = threading.Event()

        def watch() -> None:
            clock, deadline, next_look = AwakeClock(), seconds, _LOOK_SECONDS
            while not finished.wait(0.1):
                now = clock.seconds()
                if not fatal and now > next_look:
                    next_look = now + _LOOK_SECONDS
                    if self._is_suspended():
                        was_suspended.set()
                    if line := self._new_fatal_line():
                        fatal.append(line)
                        deadline = min(deadline, now + _GRACE_SECONDS)
                if (now > deadline or switch.requested) and not finished.is_set():
                    stopped.set()
                    self.process.kill()
                    return

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        failed: CheckFailed | None = None
        try:
            with counting_pauses() as paused:
                yield stopped
        except CheckFailed as error:
            failed = error
        finally:
            finished.set()
            watcher.join()  # or it might yet end an engine that has answered
        if stopped.is_set():
            cancellation.pause()
            failed = Lingered(fatal[0]) if fatal else CheckFailed(hang, "hang")
        if failed and failed.symptom == "hang" and was_suspended.is_set():
            raise TransientError("someone suspended the engine, so its deadline passed.")
        # Our own deadline stands still with us, but a socket's and the engine's do not.
        was_paused = paused.seconds > _PAUSED_SHARE * self.timeout
        if failed and was_paused and not self._has_crashed():
            raise TransientError(f"the harness stood still for {paused.seconds:.0f} s.")
        if failed:
            raise failed
        cancellation.pause()
        self._survived.update(fatal)


def _chunks(path: str, reply: requests.Response, stopped: threading.Event) -> Iterator[bytes]:
    size = 0
    while chunk := reply.raw.read1(1 << 16, decode_content=True):
        if (size := size + len(chunk)) > MAX_REPLY_BYTES or stopped.is_set():
            raise CheckFailed(f"{path} sent over {MAX_REPLY_BYTES >> 20} MiB without end", "hang")
        yield chunk
