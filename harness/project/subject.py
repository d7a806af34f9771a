"""What `check` tests, as its options name it, and the plan that this stands for."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.compat.emulation import read_emulated
from harness.errors import InputError
from harness.matrix.expand import expand_document
from harness.matrix.plan import Plan
from harness.models.spec import typed_entry
from harness.recipes.axes import AXES
from harness.recipes.catalog import Catalog
from harness.recipes.templates import PLACEHOLDER
from harness.support.document import Document
from harness.support.naming import digest, slug
from harness.support.secrets import (
    Replacer,
    StandIns,
    has_typed_credentials,
    masked_text,
    masked_value,
    masked_words,
    remember,
    require_variables,
    resolved,
    resolved_url,
)
from harness.vocabulary import CPU, LOCAL_COMMAND, RUNNING_SERVER


@dataclass(frozen=True)
class Subject:
    """One image, wheel, command, server or release. Each field is the option of the same name."""

    engine: str | None = None
    image: str | None = None
    wheel: str | None = None
    url: str | None = None
    command: Sequence[str] = ()
    cuda: str | None = None
    models: Sequence[str] = ()
    args: str | None = None
    checks: str | None = None
    port: int | None = None
    timeout: float | None = None
    version: str | None = None
    env: Sequence[str] = ()  # each NAME=VALUE, or NAME for that variable of the environment
    workload: str | None = None
    emulate: Sequence[str] = ()
    ptx_build: bool = False
    backend: str | None = None
    device: str | None = None
    vulkan_path: str | None = None

    @property
    def is_local_command(self) -> bool:
        """With an image or a wheel, a command runs there instead."""
        return bool(self.command) and not (self.image or self.wheel)

    @property
    def backend_axes(self) -> dict[str, str]:
        named = {"backend": self.backend, "device": self.device, "vulkan_path": self.vulkan_path}
        return {axis: value for axis, value in named.items() if value}

    @property
    def variables(self) -> dict[str, str]:
        variables = {}
        for setting in self.env:
            name, equals, value = setting.partition("=")
            variables[name] = value if equals else f"${{env:{name}}}"
        return variables

    @property
    def texts(self) -> list[str]:
        """All that may hold `${env:NAME}`."""
        places = [self.args, self.wheel, self.url]
        return [*self.command, *self.variables.values(), *filter(None, places)]

    def with_secrets_replaced(self, put: Replacer) -> "Subject":
        args = self.args
        if args:
            words = AXES["args"].read(args, Path()) or ()
            if (masked := masked_words(words, put)) != words:
                args = shlex.join(masked)
        return replace(
            self,
            command=masked_words(self.command, put),
            args=args,
            env=[f"{name}={masked_value(name, v, put)}" for name, v in self.variables.items()],
            wheel=self.wheel and masked_text(self.wheel, put),
            url=self.url and masked_text(self.url, put),
        )

    def check_command(self, *more_options: str) -> str:
        """Return the shell command that checks this subject, from the same folder.

        A secret in it becomes a reference to a variable, which whoever runs it must set.
        """
        return self.with_secrets_replaced(StandIns())._as_typed(more_options)

    def _as_typed(self, more_options: Sequence[str]) -> str:
        options = [
            ("--engine", self.engine),
            ("--version", self.version),
            ("--image", self.image),
            ("--wheel", self.wheel),
            ("--url", self.url),
            ("--cuda", self.cuda),
            *((f"--{axis.replace('_', '-')}", value) for axis, value in self.backend_axes.items()),
            *(("--model", model) for model in self.models),
            ("--args", self.args),
            *(("--env", setting) for setting in self.env),
            ("--checks", self.checks),
            ("--workload", self.workload),
            *(("--emulate", card) for card in self.emulate),
            ("--port", self.port),
            ("--timeout", self.timeout and f"{self.timeout:g}"),
        ]
        words = ["gguf-matrix", "check"]
        for flag, value in options:
            if value:
                words += [flag, str(value)]
        words += [*["--ptx-build"] * self.ptx_build, *more_options]
        if self.command:
            words += ["--", *self.command]
        return shlex.join(words)


def refuse_mixtures(subject: Subject) -> None:
    named = [value for value in (subject.image, subject.wheel, subject.url) if value]
    if len(named) > 1 or (subject.url and subject.command):
        raise InputError("give one of --image, --wheel, --url, and a command after `--`.")
    if not (named or subject.command or subject.engine):
        raise InputError("give --image, --wheel, --url, --engine, or a command after `--`.")
    require_variables(subject.texts)
    if subject.url and has_typed_credentials(subject.url):
        raise InputError("--url holds a password. Write '${env:NAME}' in its place.")
    if subject.url and not re.fullmatch(r"https?://[^/?#][^?#]*", resolved_url(subject.url)):
        raise InputError("--url takes an address such as http://127.0.0.1:11434, with no query.")
    if subject.url and subject.cuda not in (None, CPU):
        raise InputError("the device of a running server cannot be seen. Drop --cuda.")
    if subject.url and subject.backend_axes:
        raise InputError("the device of a running server cannot be seen. Drop --backend.")
    if any(read_emulated(subject.emulate)) and subject.url:
        raise InputError("a running server cannot be given another card. Drop --emulate.")
    if subject.url and subject.env:
        raise InputError("a running server cannot be given variables. Drop --env.")
    if subject.is_local_command:
        line = " ".join(subject.command)
        if not re.search(r"\{(?:model|model_folder)}", line) and not subject.engine:
            raise InputError("the command must load the harness's model. Put {model} in it.")
        if "{port}" not in line and not subject.port:
            raise InputError("put {port} in the command, or say with --port where it listens.")
        search_path = resolved(subject.variables.get("PATH", "")) or None
        if not shutil.which(resolved(subject.command[0]), path=search_path):
            raise InputError(f"'{subject.command[0]}' is not a program here. Check its path.")


def plan_for(subject: Subject, reports: Path | None = None) -> Plan:
    """Return a cell for each model. The subject must have its `engine` and `cuda` by now."""
    recipe = Catalog([Path()]).get(str(subject.engine))
    server = next((launch.server for launch in recipe.spec.run if launch.server), None)
    if subject.url and not (server and server.setup):
        raise InputError(
            f"a running {recipe.name} cannot be told to load a model. Give its command line "
            "after `--` instead, with {model} and {port}."
        )
    for axis in subject.backend_axes:
        if axis not in recipe.axes or recipe.axes[axis].is_option:
            problem = f"{recipe.name} has an option named {axis}, which hides that axis."
            raise InputError(f"{problem} Rename the option in its recipe.")
    block = {
        "engine": recipe.name,
        "version": subject.version,
        "cuda": subject.cuda,
        **subject.backend_axes,
        "image": _image_name(subject),
        "wheel": subject.wheel,
        "command": [_as_template(word) for word in subject.command],
        "args": subject.args,
        "env": subject.variables,
        "checks": subject.checks,
        "workload": subject.workload,
        "port": subject.port and str(subject.port),
        "timeout": subject.timeout and str(subject.timeout),
    }
    plan = plan_of_blocks("check", subject.models, {k: v for k, v in block.items() if v})
    if not plan.cells and (obstacle := plan.pruned[0].obstacle):
        raise InputError(obstacle.reason)
    return _marked(plan, _what_ids_leave_out(subject, reports))


def _image_name(subject: Subject) -> str | None:
    """What the harness does not build is planned as an image, which its runtime never opens."""
    if subject.url:
        return RUNNING_SERVER
    if subject.is_local_command:
        return LOCAL_COMMAND
    return subject.image


def _what_ids_leave_out(subject: Subject, reports: Path | None) -> list[object]:
    """Two checks that differ in any of this must not replace each other's results."""
    subject = subject.with_secrets_replaced(remember)
    files = [model for model in subject.models if _is_file_name(model) or "twin:" in model]
    if subject.wheel and "://" not in subject.wheel:
        files.append(subject.wheel)
    parts: list[object] = [list(subject.command), subject.url, subject.checks, subject.port, files]
    if reports and (subject.is_local_command or files):
        # `./llama-server` is another program in another folder. Where the whole tree lies does
        # not count, so that an id is the same on every CI runner.
        here = Path.cwd().resolve()
        parts.append(here.relative_to(os.path.commonpath([here, reports.resolve()])).parts)
    return parts


def _marked(plan: Plan, parts: list[object]) -> Plan:
    if not any(parts):
        return plan
    mark = digest(parts, length=6)
    cells = (
        replace(cell, variant=replace(cell.variant, mark=mark, former_mark=mark))
        for cell in plan.cells
    )
    return replace(plan, cells=tuple(cells))


def plan_of_blocks(command: str, models: Sequence[str], blocks: object) -> Plan:
    matrix = {"models": dict(named_models(models).values()), "matrix": blocks}
    try:
        return expand_document(Document(Path(command), matrix))
    except InputError as error:
        raise InputError(str(error).removeprefix(f"{command}:1: ")) from None


def named_models(models: Sequence[str]) -> dict[str, tuple[str, dict[str, object]]]:
    """Return the name and the entry of each `--model`. Two files may have the same name."""
    named: dict[str, tuple[str, dict[str, object]]] = {}
    for typed in dict.fromkeys(models):
        name, entry = read_model(typed)
        if any(name == taken and entry != other for taken, other in named.values()):
            name = f"{name}-{len(named) + 1}"
        named[typed] = name, entry
    return named


def read_model(typed: str) -> tuple[str, dict[str, object]]:
    """Read a GGUF's path, `canary`, `twin:GGUF`, or a reference model as `FAMILY[:TYPE]`."""
    if _is_file_name(typed):
        if not Path(typed).exists():
            raise InputError(f"--model: there is no file '{typed}'. Check its path.")
        return Path(typed).stem, {"path": str(Path(typed).absolute())}
    entry = typed_entry(typed)
    if twin := entry.get("twin"):
        if Path(str(twin)).exists():
            entry["twin"] = str(Path(str(twin)).absolute())
        return slug(f"twin-{Path(str(twin).partition('?')[0]).name.removesuffix('.gguf')}"), entry
    return slug(typed), entry


def _is_file_name(typed: str) -> bool:
    return (typed.endswith(".gguf") and not typed.startswith("twin:")) or os.path.isfile(typed)  # noqa: PTH113 (a long word is no error)


def _as_template(word: str) -> str:
    """Only the placeholders are filled in; any other braces stay text."""
    parts = PLACEHOLDER.split(word)
    texts = [
        f"{{{{ {json.dumps(text, ensure_ascii=False)} }}}}" if "{" in text else text
        for text in parts[::2]
    ]
    names = [f"{{{{ {name} }}}}" for name in parts[1::2]]
    return "".join(text + name for text, name in zip(texts, [*names, ""], strict=True))
