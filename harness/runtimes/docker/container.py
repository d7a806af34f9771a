"""One engine in one container: create, start, poll, collect, remove."""

import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, NotFound
from docker.types import DeviceRequest, LogConfig, Mount, Ulimit

from harness.errors import HarnessError
from harness.machine.gpus import Gpu, node_groups
from harness.machine.load import AwakeClock
from harness.machine.network import free_port
from harness.machine.ownership import OWNER, new_mark, scratch_folder, workspace
from harness.machine.processes import LATEST_LOG_BYTES, BoundedLog, Exit
from harness.recipes.dockerfile import ROOT
from harness.runtimes.docker.engine import (
    OWNER_LABEL,
    GpuMode,
    engine_errors,
    is_podman,
    is_rootless,
)
from harness.runtimes.docker.entrypoint import fitted
from harness.runtimes.docker.mounts import private_files, readable_mounts, too_private
from harness.runtimes.protocol import Places, StartRefused, StartRequest
from harness.support import cancellation
from harness.support.retry import with_retries

_PORT = 8080
_NOBODY = 65534
_NO_SUCH_GPU_MODE = re.compile(
    r"could not select device driver|CDI device|unresolvable CDI|GPU vendor from CDI"
    r"|bpf_prog_query"  # NVIDIA's hook, in a rootless engine
)
_IMAGES_FAULT = re.compile(
    r"unsatisfied condition|executable file.* not found|exec: |unable to find user"
)

Config = Mapping[str, Any]


class GpuModeMissing(HarnessError):
    """The engine cannot attach a GPU in the way that was tried."""


class Container:
    """`config` is that of the user's own image, which keeps its user, folder and entry point."""

    def __init__(
        self, client: docker.DockerClient, request: StartRequest, config: Config | None
    ) -> None:
        self._client, self._api, self._request, self._config = client, client.api, request, config
        self.name = f"gguf-matrix-{new_mark()[-20:]}"
        mounts = {name: f"/mnt/{name}" for name in request.mounts}
        self.places = Places(mounts, "0.0.0.0", request.port or _PORT)
        self.command = request.command(self.places)
        if config is not None and not request.bypass_entrypoint:
            entrypoint, default = (config.get(key) or () for key in ("Entrypoint", "Cmd"))
            self.command = fitted(self.command, entrypoint, default)
        self.command = [*request.wrapper(self.places), *self.command]
        self.url = ""
        self._kills = 0

    def create(
        self, reference: str, gpu_mode: GpuMode, shell: Sequence[str], scratch: Path
    ) -> None:
        """With `shell`, that runs on a terminal in place of the request's command."""
        request, port, ours = self._request, self.places.port, self._config is None
        mounts = readable_mounts(request, self.places, scratch)
        published = free_port() if shell else None
        self.url = f"http://127.0.0.1:{published}" if shell else ""
        writable = {self.places.mounts[name] for name in request.writable}
        only_read = {to: path for to, path in mounts.items() if to not in writable}
        by_cdi_only = request.gpus and is_podman(self._client)
        host_config = self._api.create_host_config(
            mounts=[
                Mount(to, str(path), "bind", read_only=to not in writable)
                for to, path in mounts.items()
            ],
            tmpfs=dict.fromkeys(request.hidden_folders, "ro"),
            port_bindings={port: ("127.0.0.1", published)} if request.serves else None,
            network_mode="bridge" if request.serves else "none",
            device_requests=[device_request(request.gpus, "cdi" if by_cdi_only else gpu_mode)]
            if request.gpus
            else None,
            devices=[f"{node}:{node}:rw" for node in request.device_nodes] or None,
            group_add=[str(group) for group in _groups_for(request)] or None,
            cap_drop=["ALL"] if ours else None,
            security_opt=["no-new-privileges"] if ours else None,
            init=not is_podman(self._client),  # which may lack the program for it
            shm_size=request.shm_size or "2g",
            ulimits=[Ulimit(name="core", soft=0, hard=0)],
            log_config=LogConfig(type="json-file", config={"max-size": "4m", "max-file": "2"}),
        )
        # Through env(1), a missing program is exit 127 with a message. Users' images may lack it.
        words = [*(["/usr/bin/env", "--"] if ours else []), *(shell or self.command)]
        self._api.create_container(
            reference,
            words[1:],
            name=self.name,
            entrypoint=words[:1],
            user=self._user(private_files(only_read)),
            working_dir="/tmp" if ours else None,
            environment=self._environment(),
            labels={OWNER_LABEL: OWNER},
            ports=[port] if request.serves else None,
            host_config=host_config,
            use_config_proxy=False,
            stdin_open=bool(shell),
            tty=bool(shell) and sys.stdin.isatty(),
        )

    def _environment(self) -> dict[str, str]:
        request = self._request
        env = {"ENV_DIR": f"{ROOT}/env", "APP_DIR": f"{ROOT}/app"} if self._config is None else {}
        env |= request.env(self.places)
        env |= request.preloading(self.places, self._images_environment() | env)
        if not request.gpus:
            env["NVIDIA_VISIBLE_DEVICES"] = "void"  # for engines whose default runtime is nvidia
        return env | ({"CUDA_VISIBLE_DEVICES": "-1"} if request.hide_gpu else {})

    def _images_environment(self) -> dict[str, str]:
        entries = (self._config or {}).get("Env") or ()
        return {name: value for name, _, value in (entry.partition("=") for entry in entries)}

    def _user(self, private: Sequence[Path]) -> str | None:
        """Run as nobody, or as the owner of a private file. The user's image keeps its own user."""
        rootless = bool(private) and is_rootless(self._client)
        # In a rootless engine, the user who runs it is root.
        owners = ["0:0" if rootless else f"{p.stat().st_uid}:{p.stat().st_gid}" for p in private]
        if self._config is None:
            user = next(iter(owners), f"{_NOBODY}:{_NOBODY}")
        elif (user := self._config.get("User") or "0").partition(":")[0] in ("0", "root"):
            return None
        for path, owner in zip(private, owners, strict=True):
            if owner.partition(":")[0] != user.partition(":")[0]:
                raise too_private(path)
        return user if self._config is None else None

    def start(self) -> None:
        with _refusals():
            self._api.start(self.name)
        if self._request.serves:
            ports = self.inspect()["NetworkSettings"]["Ports"] or {}
            # A container that has already died has no port; readiness then reports its exit.
            published = ports.get(f"{self.places.port}/tcp")
            self.url = f"http://127.0.0.1:{published[0]['HostPort']}" if published else ""

    def inspect(self) -> dict[str, Any]:
        with engine_errors():
            return dict(self._api.inspect_container(self.name))

    def exit(self) -> Exit | None:
        state = self.inspect()["State"]
        return None if state["Running"] else Exit(state["ExitCode"])

    def log(self) -> str:
        log = BoundedLog()
        with engine_errors():
            log.add(self._api.logs(self.name))
        return log.text()

    def latest_log(self) -> str:
        with engine_errors():
            return self._api.logs(self.name, tail=300)[-LATEST_LOG_BYTES:].decode(errors="replace")

    def run_beside(self, command: Sequence[str], timeout: float) -> tuple[Exit | None, str]:
        with engine_errors(), ThreadPoolExecutor(1) as reader:
            run = self._api.exec_create(self.name, list(command))["Id"]
            output, clock = reader.submit(self._api.exec_start, run), AwakeClock()
            try:
                while not output.done() and clock.seconds() < timeout:
                    cancellation.pause(0.02)
            finally:
                if not (finished := output.done()):
                    self.kill()  # Docker has no way to end the command alone
            if not finished:
                return None, ""
            ended = Exit(self._api.exec_inspect(run)["ExitCode"])
            return ended, output.result().decode(errors="replace")

    def pids(self) -> set[int]:
        with engine_errors(), suppress(APIError):
            table: Any = self._api.top(self.name, "hpid" if is_podman(self._client) else None)
            column = next(i for i, name in enumerate(table["Titles"]) if name in ("PID", "HPID"))
            rows = table["Processes"] or ()  # null while the container ends
            return {int(row[column]) for row in rows if row[column].isdecimal()}
        return set()

    def interference(self) -> str | None:
        if is_podman(self._client):  # its event log is optional, and its stream may never end
            return None
        span: dict[str, Any] = {"since": "1", "until": f"{time.time():.6f}"}
        with engine_errors():
            events = self._api.events(filters={"container": self.name}, decode=True, **span)
            actions = [event.get("Action") for event in events]
        if "pause" in actions:
            return "someone paused the container"
        return "someone stopped the container" if actions.count("kill") > self._kills else None

    def kill(self) -> None:
        self._kills += 1
        with suppress(HarnessError), engine_errors():
            self._api.kill(self.name)

    def remove(self) -> None:
        with engine_errors(), suppress(NotFound):
            self._api.remove_container(self.name, force=True, v=True)


def _groups_for(request: StartRequest) -> list[int]:
    """The container's user must be in the groups that may open its devices."""
    groups = {node.stat().st_gid for node in request.device_nodes}
    return sorted(groups | set(node_groups() if request.gpus else ()))


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        message = str(error.explanation)
        if _NO_SUCH_GPU_MODE.search(message):
            raise GpuModeMissing(message) from None
        if _IMAGES_FAULT.search(message):
            raise StartRefused(message) from None
        raise


@contextmanager
def created(
    client: docker.DockerClient,
    reference: str,
    request: StartRequest,
    gpu_mode: GpuMode = "uuid",
    config: Config | None = None,
    shell: Sequence[str] = (),
) -> Iterator[Container]:
    container = Container(client, request, config)
    # While this note exists, a later harness knows that there may be a container to remove.
    (note := workspace() / f"container-{container.name}").touch()
    with scratch_folder() as scratch:
        try:
            with engine_errors(), _refusals():
                container.create(reference, gpu_mode, shell, scratch)
            yield container
        finally:
            with suppress(HarnessError):
                with_retries(container.remove, lambda message: None)
                note.unlink()


def device_request(gpus: Sequence[Gpu], mode: GpuMode) -> DeviceRequest:
    if mode == "cdi":
        return DeviceRequest(
            driver="cdi", device_ids=[f"nvidia.com/gpu={gpu.uuid}" for gpu in gpus]
        )
    return DeviceRequest(device_ids=[gpu.uuid for gpu in gpus], capabilities=[["gpu"]])
