"""Write a hunt's finding as an ordinary repro, with a bug report that needs none of our code."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

import yaml

from harness.errors import InputError
from harness.matrix.cell import Cell
from harness.matrix.making import given_axes
from harness.recipes.axes import is_sif
from harness.recipes.catalog import Catalog
from harness.recipes.variant import Variant
from harness.repro.bug_report import SCRIPT_FILE, BugReport, settings_of, title_of
from harness.repro.catalog import REPRO_FILE
from harness.repro.curl_script import CurlScript
from harness.repro.schema import Case as Side
from harness.results.scrub import Scrubber
from harness.run.bench import LaunchBench
from harness.run.hunt_cards import without_card
from harness.search.case import Case, Tried
from harness.search.finding import Finding
from harness.support.files import write_atomically
from harness.support.secrets import StandIns
from harness.vocabulary import LOCAL_COMMAND

_HEADING = "# Found by gguf-matrix hunt in {}. Remove this line, and no later hunt replaces it.\n"
_PATH_AXES = ("wheel", "dockerfile", "context")
# What differs from run to run in a message: paths, addresses, numbers, and what was masked.
_VARYING = re.compile(r"\S*[/…]\S*|\b0x[0-9a-f]+|\b\d+\b|\*\*\*|<\w+>")
_SHORTEST_SIGNATURE = 12


@dataclass
class FindingWriter:
    bench: LaunchBench
    project: Path  # where the hunted cell's relative paths start
    parent: Path
    scrubber: Scrubber
    stand_ins: StandIns = field(default_factory=StandIns)

    def write_repro(self, finding: Finding) -> Path:
        """Return the new repro's folder."""
        heading = _HEADING.format(self.bench.cell_of(finding.case).variant.id)
        folder = self._folder_for(finding, heading)
        content = self._repro(finding, folder.absolute())
        text = yaml.safe_dump(content, sort_keys=False, width=100, allow_unicode=True)
        write_atomically(folder / REPRO_FILE, heading + text)
        return folder

    def write_bug_report(self, finding: Finding, folder: Path) -> None:
        with self.bench.model_of(finding.case) as model:
            launch = self.bench.launch_of(finding.case, model)
            launch = replace(launch, cell=self._cell_of(finding.case))
            own_folders = [self.project.absolute(), Path.home()]
            started, is_crash = (
                shlex.split(finding.tried.command),
                not finding.tried.is_wrong_answer,
            )
            script = CurlScript(launch, started, finding.tried.sent, own_folders, is_crash)
            control = self._cell_of(finding.control) if finding.control else None
            report = BugReport(finding, script, control, self.scrubber, self._workaround(finding))
            write_atomically(folder / "report.md", report.markdown())
            write_atomically(folder / SCRIPT_FILE, report.script_file())
            (folder / SCRIPT_FILE).chmod(0o755)
            # `repro` makes the model again, so only the report's readers need the files.
            write_atomically(folder / ".gitignore", "*.gguf\n*.log\nconfig/\n")
            shutil.copyfile(model.shards[0], folder / model.shards[0].name)
            config = launch.request().mounts.get("config")
            if isinstance(config, Path) and "/config" in script.text():
                shutil.copytree(config, folder / "config", dirs_exist_ok=True)

    def _folder_for(self, finding: Finding, heading: str) -> Path:
        """Only what a hunt of the same build wrote is replaced, and only by a shrunk case."""
        for number in count(1):
            folder = self.parent / (finding.id if number == 1 else f"{finding.id}-{number}")
            file = folder / REPRO_FILE
            if not folder.exists():
                break
            is_ours = file.is_file() and file.read_bytes().startswith(heading.encode())
            if is_ours and finding.is_shrunk:
                break
        return folder

    def _cell_of(self, case: Case) -> Cell:
        cell = self.bench.cell_of(case)
        return replace(cell, variant=cell.variant.with_secrets_replaced(self.stand_ins))

    def _workaround(self, finding: Finding) -> str:
        """Return the engine's settings with which the case passes."""
        case = finding.worked_around
        return self.scrubber.text(settings_of(self._cell_of(case))) if case else ""

    def _repro(self, finding: Finding, folder: Path) -> dict[str, object]:
        cases = {"trigger": finding.case}
        if finding.control:
            cases["control"] = finding.control
        trigger, paths = self._cell_of(finding.case), _Paths(self.project.absolute(), folder)
        level = {
            "level": "upstream",
            "needs": "gpu" if trigger.variant.uses_cuda else None,
            "class": finding.tried.failure_class,
            "signature": _signature(finding.tried, self.scrubber),
            "sanitizer": finding.case.sanitizer,
            "settings": dict(without_card(finding.case).settings),
            **self._cards(finding),
            **{role: self._side(case, role, paths) for role, case in cases.items()},
        }
        is_command = trigger.variant.image == LOCAL_COMMAND
        seen = f"It recurred in {finding.recurs}." if finding.reruns else "It was seen once."
        content = {
            "version": 1,
            "title": title_of(finding, trigger, self.scrubber),
            "class": finding.tried.failure_class,
            "cause": f"Not known. A hunt saw: {self.scrubber.text(finding.tried.summary)}. {seen}",
            "fix": f"Not known. `gguf-matrix bisect {folder.name}` looks for a release with one.",
            "working_folder": paths.portable(".") if is_command else None,
            "models": {role: _model(case, paths) for role, case in cases.items()},
            "levels": [_without_blanks(level)],
        }
        return _without_blanks(content)

    def _cards(self, finding: Finding) -> dict[str, str]:
        card = self.bench.card_of(finding.case)
        if card is None:
            return {}
        controls = self.bench.card_of(finding.control or finding.case)
        if controls and controls != card:
            return {"emulate": card.name, "control_on": controls.name}
        return {"emulate": card.name}

    def _side(self, case: Case, model: str, paths: "_Paths") -> dict[str, object]:
        cell = self._cell_of(case)
        variant = cell.variant
        if "workload" in variant.options:
            name = variant.recipe.name
            raise InputError(f"a repro needs the key 'workload', which is an option of {name}.")
        shown = replace(case, model=case.model.portable)
        side: dict[str, object] = {"about": str(shown), "engine": variant.recipe.name}
        side |= _axes(variant, paths) | self._options(variant) | _how_it_starts(variant, paths)
        if (program := variant.own_program_path) and not program.is_absolute():
            words = side["entrypoint" if variant.entrypoint else "server"]
            assert isinstance(words, list)
            words[0] = paths.portable(str(program))
        if cell.timeout != Side.model_fields["timeout"].default:
            side["timeout"] = cell.timeout
        return side | {"model": model}

    def _options(self, variant: Variant) -> dict[str, object]:
        """Those that the recipe lacks are axes of the block's own."""
        declared = Catalog([self.project]).get(variant.recipe.name).spec.options
        options: dict[str, object] = {
            name: _literal(value)
            for name, value in variant.options.items()
            if name in declared and value != declared[name].default
        }
        own = {name: [value] for name, value in variant.options.items() if name not in declared}
        return options | _without_blanks({"axes": own})


@dataclass(frozen=True)
class _Paths:
    """Writes paths so that they work from the repro, and do not name the user."""

    project: Path
    folder: Path

    def portable(self, typed: str) -> str:
        if "://" in typed or typed.startswith("~"):
            return typed
        path = Path(os.path.normpath(self.project / typed))
        shared = Path(os.path.commonpath([path, self.folder]))
        # From outside the home folder, the way to something inside it leads through its name.
        if path.is_relative_to(Path.home()) and not shared.is_relative_to(Path.home()):
            return str("~" / path.relative_to(Path.home()))
        return os.path.relpath(path, self.folder.resolve())

    def in_word(self, word: str, variant: Variant) -> str:
        """A command of this machine's is started in the project. A container has its own paths."""
        if variant.is_users_image and variant.image != LOCAL_COMMAND:
            return word
        if variant.image == LOCAL_COMMAND:
            word = _with_folder_replaced(word, self.project, ".")
        return _with_folder_replaced(word, Path.home(), "${env:HOME}")


def _with_folder_replaced(word: str, folder: Path, replacement: str) -> str:
    return re.sub(rf"(?<![\w./}}]){re.escape(str(folder))}(?=/)", replacement, word)


def _axes(variant: Variant, paths: _Paths) -> dict[str, object]:
    """The axes that say which build it is."""
    axes: dict[str, object] = {}
    written_elsewhere = (*variant.options, "args", "env", "entrypoint", "command", "source")
    for axis, value in given_axes(variant).items():
        if value is None or axis in written_elsewhere:
            continue
        is_path = axis in _PATH_AXES or (axis == "image" and is_sif(value))
        text = paths.portable(value) if is_path else variant.built_axes[axis]
        axes[axis] = _literal(str(text))
    if variant.dockerfile and not variant.context:
        axes["context"] = paths.portable(".")
    if source := variant.source:
        is_folder = source.location.startswith("/")
        place = paths.portable(source.location) if is_folder else source.location
        axes["source"] = f"{place}@{source.ref}" if source.ref else place
    return axes


def _how_it_starts(variant: Variant, paths: _Paths) -> dict[str, object]:
    def portable(words: tuple[str, ...] | None) -> list[str]:
        return [paths.in_word(word, variant) for word in words or ()]

    env = {name: _literal(paths.in_word(value, variant)) for name, value in variant.env or ()}
    keys = {
        "entrypoint": portable(variant.entrypoint),
        "server": portable(variant.command),
        "args": _literal(shlex.join(portable(variant.args))),
        "env": env,
    }
    return _without_blanks(keys)


def _model(case: Case, paths: _Paths) -> dict[str, object]:
    entry = case.model.model_dump(exclude_defaults=True)
    if case.model.shape:
        sizes = case.model.shape.items()
        entry["shape"] = {name: int(size) if size == int(size) else size for name, size in sizes}
    if case.model.twin_path:
        entry["twin"] = paths.portable(case.model.twin_path)
    return entry


def _signature(tried: Tried, scrubber: Scrubber) -> str | None:
    """The longest steady part of a crash's message, so that no other crash passes for this one."""
    if tried.is_wrong_answer or tried.failure_class == "hang":
        return None
    steady = max((part.strip() for part in _VARYING.split(scrubber.text(tried.evidence))), key=len)
    # The harness's own words for a silent death depend on when the engine died.
    if len(steady) < _SHORTEST_SIGNATURE or steady not in tried.log_excerpt:
        return None
    return re.escape(steady).replace(r"\ ", " ")


def _literal(text: str) -> str:
    """A repro's values are templates."""
    return f"{{% raw %}}{text}{{% endraw %}}" if "{{" in text or "{%" in text else text


def _without_blanks(mapping: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in mapping.items() if value}
