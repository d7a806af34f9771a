"""A shell script that starts an engine as the harness did, and sends it the same requests.

It needs only `sh`, `curl` and the engine, and is run in the folder that holds the model.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from harness.checks.engine import api_key_in
from harness.recipes.axes import is_sif
from harness.recipes.dockerfile import reference
from harness.recipes.launch_schema import Server, SetupStep
from harness.recipes.templates import Values, fill, fill_json, fill_words
from harness.results.record import SentRequest
from harness.run.launch import CellLaunch
from harness.runtimes.protocol import Places
from harness.support.secrets import REFERENCE
from harness.vocabulary import LOCAL_COMMAND

PORT = 18080  # not 8080, where the reader's own server may be listening
_PORT_IN_A_CONTAINER = 8080
_CONTAINER, _LOG = "gguf-bug", "server.log"
_IN_THE_BACKGROUND = f"> {_LOG} 2>&1 &"
# A reference stays one in the script, so the shell fills these in.
FOLDERS = {"model": "${env:PWD}", "recipe": "${env:PWD}/recipe", "config": "${env:PWD}/config"}
_ONLY_FOR_THE_HARNESS = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "USER", "LANG")
_LINE_WIDTH = 96
_ABSOLUTE_PATH = re.compile(r"(?<![^\s=:,])/(?!/|dev/|proc/|sys/)[^\s=:,]+")


@dataclass(frozen=True)
class CurlScript:
    launch: CellLaunch  # whose cell holds references in place of secrets
    started: Sequence[str]  # the command line as it ran
    requests: Sequence[SentRequest]
    own_folders: Sequence[Path]  # of this machine, which the script must not name
    shows_log: bool = False

    @property
    def is_in_container(self) -> bool:
        variant = self.launch.cell.variant
        if is_sif(variant.image or ""):  # its readers have no such file, and start their own build
            return False
        return variant.is_users_image and variant.image != LOCAL_COMMAND

    @property
    def program(self) -> str:
        return self._command_and_env()[0][0]

    def text(self) -> str:
        values = self.launch.values(self._places)
        lines = [*self._start(), "server=$!", *self._helpers()]
        # It never exits, since its readers may paste it into their own shell.
        give_up = "break" if self.shows_log else f"{{ tail -n 40 {_LOG}; break; }}"
        lines.append(
            f"until ask {shell_word(self._server.ready)} -f > /dev/null 2>&1; "
            f"do kill -0 $server || {give_up}; sleep 1; done"
        )
        lines += [self._setup_line(step, values) for step in self._server.setup]
        lines += self._request_lines()
        lines.append(f"docker rm -f {_CONTAINER}" if self.is_in_container else "kill $server")
        lines.append("wait $server")
        if self.shows_log:
            lines.append(f"tail -n 40 {_LOG}")
        return "\n".join(lines) + "\n"

    @property
    def _server(self) -> Server:
        assert self.launch.server is not None
        return self.launch.server

    @property
    def _port(self) -> int:
        return self.launch.cell.variant.port or PORT

    @property
    def _places(self) -> Places:
        if not self.is_in_container:
            return Places(FOLDERS, "127.0.0.1", self._port)
        port = self.launch.cell.variant.port or _PORT_IN_A_CONTAINER
        return Places({name: f"/mnt/{name}" for name in FOLDERS}, "0.0.0.0", port)

    def _command_and_env(self) -> tuple[list[str], dict[str, str]]:
        command = self.launch.command_as_written(self._places)
        env = self.launch.environment_as_written(self._places)
        own = dict(self.launch.cell.variant.env or ())
        env = {n: value for n, value in env.items() if n in own or n not in _ONLY_FOR_THE_HARNESS}
        if self.is_in_container:
            return self._with_images_entrypoint(command), env
        program, *arguments = command
        command = [Path(program).name, *map(self._without_local_paths, arguments)]
        return command, {name: self._without_local_paths(value) for name, value in env.items()}

    def _with_images_entrypoint(self, command: list[str]) -> list[str]:
        """Only the runtime knows how the command was fitted to the image, so take that as it ran,
        with each word that held a secret as it is written."""
        started = list(self.started)
        if self.launch.sanitizer:
            last_flag = next(n for n, word in enumerate(started) if word.startswith("--log-file="))
            started = started[last_flag + 1 :]
        for back in range(1, min(len(command), len(started)) + 1):
            if REFERENCE.search(command[-back]):
                started[-back] = command[-back]
        return started

    def _without_local_paths(self, word: str) -> str:
        """A file of this machine's goes by its bare name, as if it lay beside the model."""
        for folder in self.own_folders:
            word = re.sub(rf"{re.escape(str(folder))}(?:/[^\s=:,/]+)*/(?=[^\s=:,/])", "", word)
        return _ABSOLUTE_PATH.sub(_bare_name, word)

    def _start(self) -> list[str]:
        command, env = self._command_and_env()
        if tool := self.launch.sanitizer:
            flags = [f"--tool={tool}", "--target-processes=all", "--report-api-errors=no"]
            command = ["compute-sanitizer", *flags, *command]
        variables = [f"{name}={shell_word(value)}" for name, value in env.items()]
        if not self.is_in_container:
            return _folded([*variables, *map(shell_word, command), _IN_THE_BACKGROUND])
        words = ["docker", "run", "--rm", "--name", _CONTAINER, *self._container_options()]
        words += [f"-e {variable}" for variable in variables]
        image = self.launch.cell.variant.image or reference(self.launch.cell.image.name)
        words += [f"--entrypoint {shell_word(command[0])}", shell_word(image)]
        return _folded([*words, *map(shell_word, command[1:]), _IN_THE_BACKGROUND])

    def _container_options(self) -> list[str]:
        places, variant = self._places, self.launch.cell.variant
        access = self.launch.access
        options = ["--gpus all"] * bool(variant.uses_cuda or access.nvidia)
        options += [f"--device {node}" for node in access.nodes]
        options.append(f"--shm-size {variant.shm_size or '2g'}")
        options.append(f"-p 127.0.0.1:{self._port}:{places.port}")
        command, env = self._command_and_env()
        said = " ".join([*command, *env.values()])
        for name, inside in places.mounts.items():
            if name == "model" or inside in said:
                options.append(f"-v {shell_word(f'{FOLDERS[name]}:{inside}:ro')}")
        return options

    def _helpers(self) -> list[str]:
        """A body goes through a pipe, since a long prompt is too large for an argument."""
        key = api_key_in(*self._command_and_env())
        header = f" -H {shell_word(f'Authorization: Bearer {key}')}" if key else ""
        address = f'"http://127.0.0.1:{self._port}$route"'
        return [
            f"ask() {{ route=$1; shift; curl -sS --noproxy '*'{header} {address} \"$@\"; }}",
            'send() { printf %s "$3" | ask "$2" -X "$1" -H \'Content-Type: application/json\' '
            "--data-binary @-; echo; }",
        ]

    def _setup_line(self, step: SetupStep, values: Values) -> str:
        if step.run:
            beside = ["docker", "exec", _CONTAINER] * self.is_in_container
            env = {} if self.is_in_container else self._command_and_env()[1]
            variables = [f"{name}={shell_word(value)}" for name, value in env.items()]
            return " ".join([*variables, *beside, *map(shell_word, fill_words(step.run, values))])
        path = fill(step.post or step.delete or "", values)
        if step.upload:
            file = values["model_file"] if step.upload == "model" else f"recipe/{step.upload}"
            return f"ask {shell_word(path)} --data-binary {shell_word(f'@{file}')}"
        return _send_line("POST" if step.post else "DELETE", path, fill_json(step.body, values))

    def _request_lines(self) -> Iterator[str]:
        for batch, requests in groupby(self.requests, key=lambda request: request.batch):
            lines = [_send_line("POST", request.path, request.body) for request in requests]
            if batch is None:
                yield from lines
            else:  # in a subshell, so that `wait` does not wait for the server too
                yield from ["(", *(f"  {line} &" for line in lines), "  wait", ")"]


def shell_word(text: str) -> str:
    """Quote a word, with each `${env:NAME}` in it as the shell's own variable."""
    parts = REFERENCE.split(text)
    words = [shlex.quote(parts[0]) if parts[0] or len(parts) == 1 else ""]
    for name, after in zip(parts[1::2], parts[2::2], strict=True):
        words += [f'"${name}"', shlex.quote(after) if after else ""]
    return "".join(words)


def _bare_name(found: re.Match[str]) -> str:
    """What only looks like a path, such as a route, stays as it is."""
    path = Path(found[0])
    return path.name if len(path.parts) > 2 and os.path.exists(path.parent) else found[0]  # noqa: PTH110 (a long word is no error)


def _send_line(method: str, path: str, body: object) -> str:
    return f"send {method} {shell_word(path)} {shell_word(json.dumps(body))}"


def _folded(words: Sequence[str]) -> list[str]:
    lines = [words[0]]
    for word in words[1:]:
        if len(lines[-1]) + len(word) < _LINE_WIDTH:
            lines[-1] += f" {word}"
        else:
            lines[-1] += " \\"
            lines.append(f"  {word}")
    return lines
