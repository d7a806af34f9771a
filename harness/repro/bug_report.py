"""A finding's report.md, written to be pasted into the engine's own tracker."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from harness.machine.cpu import own_cpu
from harness.matrix.cell import Cell
from harness.recipes.image import RecipeImage
from harness.report.escape import block, code, text
from harness.report.install import install_command
from harness.repro.curl_script import CurlScript
from harness.results.scrub import Scrubber
from harness.search.case import Case
from harness.search.finding import Finding
from harness.support.secrets import STAND_IN_PREFIX, references_in

SCRIPT_FILE = "reproduce.sh"
_LONGEST_SCRIPT = 40_000  # GitHub takes 65,536 characters in an issue
_LONGEST_SYMPTOM = 100


def title_of(finding: Finding, cell: Cell, scrubber: Scrubber) -> str:
    symptom = "Wrong output"
    if not finding.tried.is_wrong_answer:
        symptom = scrubber.text(finding.tried.evidence)[:_LONGEST_SYMPTOM]
    title = f"{symptom}, for {_model_name(finding.case)}"
    if settings := settings_of(cell):
        title += f" with {settings}"
    return _printable(scrubber.text(title))


def _printable(said: str) -> str:
    return "".join(filter(str.isprintable, " ".join(said.split())))


def _model_name(case: Case) -> str:
    return case.with_model(context=None).model.portable.typed


def settings_of(cell: Cell) -> str:
    variant = cell.variant
    declared = variant.recipe.spec.options
    options = [
        f"{name}: {variant.axes[name]}"
        for name, value in variant.options.items()
        if value != declared[name].default
    ]
    words = [variant.settings.get("env"), variant.settings.get("args"), *options]
    return " ".join(filter(None, words))


@dataclass(frozen=True)
class BugReport:
    finding: Finding
    script: CurlScript
    control: Cell | None
    scrubber: Scrubber
    workaround: str = ""  # all the settings, as the engine spells them

    def markdown(self) -> str:
        title = title_of(self.finding, self._cell, self.scrubber)
        blocks = [f"# {text(title)}", self._where(), "## To reproduce", *self._steps()]
        blocks += ["## What happens", *self._symptom(), "## What works", self._what_works()]
        if self.workaround and self.finding.case.settings:  # or else it is the control
            blocks.append(f"It also passes when the settings are {code(self.workaround)}.")
        return "\n\n".join(blocks) + "\n"

    def script_file(self) -> str:
        """On its own, the script must say what it needs, and what to look for in its output."""
        heading = ["#!/bin/sh", "# report.md says what this needs, and what it shows."]
        seen = _printable(self.scrubber.text(self.finding.tried.summary))
        ending = f"printf '%s\\n' {shlex.quote(f'With the bug: {seen}')}"
        return "\n".join([*heading, self.script.text() + ending]) + "\n"

    @property
    def _cell(self) -> Cell:
        return self.script.launch.cell

    def _where(self) -> str:
        variant, gpus = self._cell.variant, self.script.launch.gpus
        build = f"{variant.recipe.name} {variant.shown_version}"
        if variant.shown_version == "own":
            build = f"my own build of {variant.recipe.name}"
        device = f"a CPU ({own_cpu().model})"
        if gpus:
            device = f"{gpus[0].name}, with {variant.backend_title}"
        if gpus and gpus[0].driver:
            named = filter(None, ["driver", gpus[0].driver_name, gpus[0].driver])
            device += f" and {' '.join(named)}"
        if card := self.script.launch.card:
            device += f", emulating {card.name} (that card's sizes and code, not the card itself)"
        if not self.finding.reruns:
            lacking = "run again alone" if self.finding.is_shrunk else "shrunk"
            return text(f"Seen with {build} on {device}. The case has not been {lacking}.")
        return text(f"Seen with {build} on {device}. It recurred in {self.finding.recurs}.")

    def _steps(self) -> Iterator[str]:
        script, model = self.script.text(), self.script.launch.model
        assert model is not None
        yield (
            f"{code(model.shards[0].name)} is a small {text(model.architecture)} model with random "
            "weights, in which each letter is one token. " + " ".join(self._needs(script))
        )
        if len(script) > _LONGEST_SCRIPT:
            yield f"The prompts are too long to show, so the script is attached as `{SCRIPT_FILE}`."
            script = f"sh {SCRIPT_FILE}"
        yield block(script, "sh")

    def _needs(self, script: str) -> Iterator[str]:
        if self.script.is_in_container:
            yield "Run this in its folder."
        else:
            yield f"Run this in its folder, with {code(self.script.program)} on your `PATH`."
        install = install_command(self._cell)
        is_one_public_line = "\n" not in install and not install.startswith("gguf-matrix")
        if install and isinstance(self._cell.image, RecipeImage) and is_one_public_line:
            yield f"The build is from {code(install)}."
        if re.search(r"[/@]recipe\b", script):
            yield f"`recipe` is a copy of `images/{self._cell.variant.recipe.name}`."
        for name in references_in(self._cell.texts_with_references):
            purpose = " to a secret of your own" if name.startswith(STAND_IN_PREFIX) else ""
            yield f"First set `{name}`{purpose}."

    def _symptom(self) -> Iterator[str]:
        tried = self.finding.tried
        yield block(self.scrubber.text(tried.summary))
        if tried.is_wrong_answer:
            yield (
                "The right answers come from an F32 forward pass on the same weights, and a limit "
                "is the most that rounding explains. Regret is how much lower the logprob of the "
                "engine's token is than that of the best one."
            )
            for other in self.finding.also:
                yield f"This case is wrong too: {code(self.scrubber.text(str(other.case)))}."
        elif tried.log_excerpt:
            yield block(self.scrubber.text(tried.log_excerpt))

    def _what_works(self) -> str:
        case, control = self.finding.case, self.finding.control
        if control is None or self.control is None:
            return "No passing case near this one is known."
        changes = []
        if _model_name(control) != _model_name(case):
            changes.append(f"the model is {code(_model_name(control))}")
        if control.settings != case.settings:
            settings = self.scrubber.text(settings_of(self.control))
            changes.append(f"the settings are {code(settings) or 'the defaults'}")
        if control.workload != case.workload:
            sizes = [str(ask.prompt) for step in control.workload for ask in step]
            prompts = "the prompts have" if sizes[1:] else "the only prompt has"
            changes.append(f"{prompts} {', '.join(sizes)} tokens")
        return f"It passes when {' and '.join(changes) or f'the context is {control.context}'}."
