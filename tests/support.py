import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
import requests

from harness.machine.network import free_port as free_port
from harness.results.record import Result
from harness.results.store import Store
from harness.runtimes.steps import conda_prefix
from harness.support.locations import cache_dir

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
FAULTY = DATA / "faulty"
HARNESS = [sys.executable, "-m", "harness"]
WEEKLY_IN_DOCKER = pytest.param("docker", marks=pytest.mark.weekly)


def weekly_except(values, *each_time, key=str):
    """Return a test's parameters, with all but those named left to the weekly run."""
    assert set(each_time) <= set(map(key, values))
    weekly = pytest.mark.weekly
    return [v if key(v) in each_time else pytest.param(v, marks=weekly) for v in values]


def need(present, what):
    """Skip for a user who lacks something; in CI, fail."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs: {what}")
    return present


def conda_tool(program, *specs):
    return conda_prefix(specs, cache_dir("tests.log")) / "bin" / program


def harness(*arguments, **options):
    command = [*HARNESS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def start(*arguments, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*HARNESS, *arguments], text=True, **streams | options)


def running(word):
    processes = psutil.process_iter(["cmdline", "status"])
    return [
        p
        for p in processes
        if word in " ".join(p.info["cmdline"] or ()) and p.info["status"] != "zombie"
    ]


def stored():
    records = Store(Path("reports")).load()
    assert records.problems == []
    return [record.status for record in records.items]


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", "-C", str(folder), *identity, *arguments]
    return subprocess.check_output(command, text=True).strip()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def answers(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.ConnectionError:
        return False


def table_states(folder="reports"):
    """Return what the published table says of each cell: its status, or `stale`."""
    assert harness("report", "--reports", folder, "--html", "site").returncode == 0
    cells = json.loads(Path("site/matrix.json").read_text())["cells"]
    return ["stale" if cell["stale"] else cell["status"] for cell in cells]


@contextmanager
def serving(respond):
    """Serve on loopback. `respond` gets the handler, which has a `reply` method."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            respond(self)

        do_HEAD = do_POST = do_GET

        def reply(self, status, body=b"", headers=None, length=None):
            self.send_response(status)
            for name, value in {"Content-Length": length or len(body), **(headers or {})}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def result_for(cell, status="pass", **fields):
    """A made-up result, for tests of what happens to results afterwards."""
    on_gpu = {"gpu": "NVIDIA H200", "driver": "580.95.05", "compute_capability": "9.0"}
    defaults = {
        "cell": cell.id,
        "image": cell.image.name,
        "basis": "measured",
        "revisions": cell.revisions,
        "runtime": "host",
        "date": "2026-01-01T00:00:00Z",
        **(on_gpu if cell.variant.uses_gpu else {}),
    }
    return Result(status=status, **defaults | fields)


def bound_by_permissions(*command):
    """Root reads any file, unless it gives up that right."""
    rights = "-dac_override,-dac_read_search"
    drop = ["setpriv", f"--bounding-set={rights}", f"--inh-caps={rights}"]
    return [*drop * (os.geteuid() == 0), *map(str, command)]


def copy_shipped_matrix(folder):
    shutil.copy(ROOT / "matrix.yaml", folder)
    shutil.copytree(ROOT / "dockerfiles", Path(folder, "dockerfiles"))
