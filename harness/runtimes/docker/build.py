"""Build an image with buildx. The SDK cannot drive BuildKit."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

from docker.context import ContextAPI

from harness.errors import InputError
from harness.machine.network import as_shell_exports, ca_bundle, network_settings
from harness.machine.ownership import scratch_folder
from harness.machine.processes import run_logged
from harness.recipes.dockerfile import build_flags, private_arguments, reference, write_context
from harness.recipes.image import DockerfileImage, ExistingImage, Image, RecipeImage
from harness.runtimes.docker.engine import Client, command_line, is_podman
from harness.runtimes.steps import conda_folder, conda_prefix, step_failure
from harness.support.cache import is_filled
from harness.support.secrets import resolved

BASE_LABEL = "gguf-matrix.base"
_BUILDX = ("docker-buildx>=0.17,<0.35",)
_COMPILE_FAILED = re.compile(r"^(?:ERROR|Error): .*compile\.sh.*exit (?:code|status)", re.MULTILINE)
# What a builder says last when it blames the Dockerfile. Anything else, such as a layer that did
# not arrive, is the fault of this machine or its network.
_BLAMES_THE_DOCKERFILE = re.compile(
    r"^(?:ERROR: failed to (?:solve|build)|Error): .*(?:exit (?:code|status)|parse error|"
    r"unknown (?:instruction|flag)|failed to process|circular dependency|invalid reference format|"
    r"should not be blank|no build stage|cannot be empty|unable to find user|not a directory|"
    r"cannot (?:copy to|replace)|\":? not found|no such file|excludepatterns)",
    re.IGNORECASE | re.MULTILINE,
)
_DOWNLOAD_FAILED = re.compile(
    r"^(?!.*(?:warning|retrying|>>>|\bRUN )).*(?:temporary failure (?:in name|resolving)|"
    r"could not resolve host|certificate.verify.failed|connection (?:reset by|timed out)|"
    r"read timed out|too many requests|(?:returned error|ERROR|HTTP error):? (?:429|50[234])\b|"
    r"failed to fetch|release file for .* is (?:expired|not valid yet))",
    re.IGNORECASE | re.MULTILINE,
)


def find_buildx() -> list[str] | None:
    if shutil.which("docker"):
        version = subprocess.run(["docker", "buildx", "version"], capture_output=True)
        if version.returncode == 0:
            return ["docker", "buildx"]
    own = conda_folder(_BUILDX)
    return [str(own / "bin/docker-buildx")] if is_filled(own) else None


def ensure_buildx(log: Path, say: Callable[[str], None]) -> list[str]:
    if found := find_buildx():
        return found
    say("buildx is missing; installing it in the cache.")
    return [str(conda_prefix(_BUILDX, log) / "bin/docker-buildx")]


def builder(client: Client, log: Path, say: Callable[[str], None]) -> list[str]:
    # The host's network, because a proxy or mirror may listen on its loopback.
    if is_podman(client):
        return [*command_line(client), "build", "--network=host", "--format=docker", "--layers"]
    return [*ensure_buildx(log, say), "build", "--progress=plain", "--network=host"]


def build_from_recipe(image: RecipeImage, build: list[str], debian: str, log: Path) -> None:
    with scratch_folder() as scratch:
        write_context(image, scratch / "context")
        flags = [f"--build-arg=DEBIAN={debian}", f"--label={BASE_LABEL}={image.base or debian}"]
        status, output = _run(image, [*build, *flags], scratch / "context", scratch, log, {})
    if status != 0:
        raise step_failure(output, compiling=bool(_COMPILE_FAILED.search(output)))


def build_from_dockerfile(image: DockerfileImage, build: list[str], log: Path) -> None:
    if image.fault:
        raise InputError(image.fault)
    context = image.build_context
    private = {name: resolved(value) for name, value in private_arguments(image).items()}
    # Docker keeps these arguments out of the image's history.
    proxies = [
        f"--build-arg={name}"
        for name in network_settings()
        if name.upper().endswith("_PROXY") and name[:4] != "PIP_"
    ]
    with scratch_folder() as scratch:
        # Both builders prefer the ignore file that lies beside a Dockerfile.
        shutil.copyfile(context.dockerfile, scratch / "Dockerfile")
        (scratch / "Dockerfile.dockerignore").write_bytes(os.fsencode(context.ignore_rules()))
        flags = [f"--file={scratch / 'Dockerfile'}", *proxies, *build_flags(image)]
        status, output = _run(image, [*build, *flags], context.folder, scratch, log, private)
    if status != 0:
        raise step_failure(output, compiling=is_the_dockerfiles_fault(output))


def pull_for_platform(image: ExistingImage, build: list[str], log: Path) -> None:
    """`docker pull` would move the user's own tag to the other platform. A build leaves it."""
    with scratch_folder() as scratch:
        (context := scratch / "context").mkdir()
        (context / "Dockerfile").write_text(f"FROM {image.reference}\n")
        command = [*build, f"--platform={image.platform}"]
        status, output = _run(image, command, context, scratch, log, {})
    if status != 0:
        raise step_failure(output, compiling=False)


def is_the_dockerfiles_fault(output: str) -> bool:
    ending = output[-6000:]
    if "exec format error" in ending:  # this machine cannot run another platform's RUN steps
        return False
    return bool(_BLAMES_THE_DOCKERFILE.search(ending) and not _DOWNLOAD_FAILED.search(ending))


def _run(
    image: Image,
    build: list[str],
    context: Path,
    scratch: Path,
    log: Path,
    private: Mapping[str, str],
) -> tuple[int, str]:
    command = [*build, f"--tag={reference(image.name)}"]
    secrets = {"network": as_shell_exports(network_settings()).encode(), "ca": ca_bundle()}
    for name, content in secrets.items():
        (scratch / name).write_bytes(content)
        command.append(f"--secret=id={name},src={name}")
    return run_logged([*command, str(context)], log, {**_buildx_environment(), **private}, scratch)


def _buildx_environment() -> dict[str, str]:
    """Choose the engine's own builder, the only one that sees local images and keeps its own."""
    context = None if os.environ.get("DOCKER_HOST") else ContextAPI.get_current_context()
    builder = os.environ.get("DOCKER_CONTEXT") or (context.name if context else "default")
    return {**os.environ, "BUILDX_BUILDER": builder, "BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
