"""Rank a report's possible causes, and check them against the rules."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.compat.archlist import ArchList, parse_target
from harness.compat.gpus import Card
from harness.compat.predict import predict
from harness.compat.profile import Answer, BuildProfile, EngineTraits
from harness.diagnose.signatures import Finding, remedy_for
from harness.models.spec import ModelSpec
from harness.recipes.catalog import Catalog, Recipe
from harness.recipes.profile import engine_traits
from harness.repro.catalog import Repro
from harness.triage.complaints import complaints
from harness.triage.condense import condensed
from harness.triage.corrections import Corrections
from harness.triage.crashes import first_error, shows_a_crash
from harness.triage.environment import Environment, read_environment
from harness.triage.language import language_of
from harness.triage.models import families_for, models_for, tensor_type
from harness.triage.prose import said_at
from harness.triage.quoting import quotable
from harness.triage.ranking import below_the_fatal, findings_that_remain, remaining_part, revised
from harness.triage.setups import Setup, read_setups
from harness.triage.symptoms import Sums, context_sums, prompt_tokens
from harness.triage.tables import engine_row, table
from harness.vocabulary import FailureClass

PREDICTABLE = (
    "arch-mismatch",
    "ptx-too-new",
    "driver-too-old",
    "unsupported-arch-flag",
    "toolchain-mismatch",
)
_BORNE_OUT = 0.6
_LOG_LINE, _LINES_OF_A_LOG = re.compile(r'[a-z]_[a-z]+: |level=|File "|\b(?:INFO|DEBUG)\b'), 8
_ABOUT_LENGTH = re.compile(
    r"cache_lens|kv.?cache|custom_cache|context|\blong|max_new_tokens|\d ?tokens|上下文|长",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Analysis:
    environment: Environment
    causes: list[Finding]
    first_error: str | None
    prediction: Answer | None
    sums: Sums | None
    repro: Repro | None
    language: str
    setup: Setup
    working_setup: Setup | None
    families: list[str]  # of the reference models that are nearest to the reporter's
    prompt_tokens: int | None
    hints: list[str]  # at the requests that fail; see data/complaints.yaml
    has_log: bool
    names_nvidia: bool
    runs_our_build: bool  # an official image or binary, which its user cannot be told to rebuild

    def nearest_model(self, recipe: Recipe, setup: Setup) -> ModelSpec:
        model = models_for(self.families, self.environment.sizes, recipe)[0]
        return model.model_copy(update={"quant": tensor_type(setup.quant, recipe)})

    @property
    def likely_back_end(self) -> str | None:
        found = self.environment
        if found.back_end is None and found.system == "macos":
            return "metal"
        return found.back_end or ("cuda" if found.gpus or self.names_nvidia else None)

    @property
    def failure_class(self) -> FailureClass:
        return self.causes[0].failure_class if self.causes else "unknown"

    @property
    def evidence(self) -> str | None:
        return self.causes[0].evidence if self.causes else self.first_error


def analyse(
    report: str, catalog: Catalog, repros: Sequence[Repro], facts: Sequence[str] = ()
) -> Analysis:
    """Each of `facts` is NAME=VALUE, and replaces what the report says of that."""
    text, corrections = condensed(report), Corrections.parse(facts)
    environment = corrections.environment(read_environment(text, corrections.engine))
    setup, working_setup = corrections.setups(*read_setups(text, environment.engine), environment)
    prompt = prompt_tokens(text)
    sums = context_sums(text, environment, prompt)
    rest = remaining_part(report)
    causes = _ranked(findings_that_remain(report, rest), text, environment, sums, catalog)
    error = (len(rest) < len(report) and first_error(condensed(rest))) or first_error(text)
    if given := corrections.failure_class:
        line = error or text.strip().partition("\n")[0][:240]
        causes.append(Finding(given, line, 0, 0, remedy_for(given)))
        causes = [next(cause for cause in causes if cause.failure_class == given)]
    best = causes[0] if causes else None
    prose = None if "model" in corrections.facts else text
    return Analysis(
        environment,
        [replace(finding, evidence=quotable(finding.evidence)) for finding in causes],
        error and quotable(error),
        _check(best.failure_class, environment, catalog) if best else None,
        sums,
        next((r for r in repros if best and _matches(r, best, text)), None),
        language_of(report),
        setup,
        working_setup,
        families_for(environment.architecture, environment.model, prose),
        prompt,
        [
            hint
            for hint, rows in table("complaints")["hints"].items()
            if said_at(rows, text) is not None
        ],
        has_log=len(_LOG_LINE.findall(text)) >= _LINES_OF_A_LOG,
        names_nvidia=bool(re.search(r"(?i)nvidia|cuda|cublas|nvcc|nccl|\+cu\d", text)),
        runs_our_build=_runs_our_build(environment.engine, text),
    )


def _runs_our_build(engine: str | None, text: str) -> bool:
    row = engine_row(engine)
    return "comes_built" in row or ("images" in row and bool(re.search(row["images"], text)))


def _ranked(
    printed: list[Finding], text: str, environment: Environment, sums: Sums | None, catalog: Catalog
) -> list[Finding]:
    def weighed(finding: Finding) -> Finding | None:
        if _is_borne_out(finding, _check(finding.failure_class, environment, catalog), sums):
            return replace(finding, strength=finding.strength + _BORNE_OUT)
        return revised(finding, text, environment)

    printed = [finding for finding in printed if not _is_another_index_error(finding, text, sums)]
    if shows_a_crash(text):  # a fall-back explains none but its own
        printed = [
            f for f in printed if f.failure_class != "cpu-fallback" or shows_a_crash(f.evidence)
        ]
    said = (revised(finding, text, environment) for finding in complaints(text, environment))
    by_class: dict[FailureClass, Finding] = {}
    for finding in (*below_the_fatal(list(filter(None, map(weighed, printed)))), *said):
        if finding:
            by_class.setdefault(finding.failure_class, finding)
    return sorted(by_class.values(), key=lambda finding: -finding.strength)


def _is_borne_out(finding: Finding, answer: Answer | None, sums: Sums | None) -> bool:
    if finding.failure_class == "context-overflow":
        return sums is not None and sums.overflow
    return answer is not None and answer.failure_class == finding.failure_class


def _is_another_index_error(finding: Finding, text: str, sums: Sums | None) -> bool:
    """torch gives that assertion for any bad index, so only other signs make it the cache's."""
    if finding.failure_class != "context-overflow" or "index out of bounds" not in finding.evidence:
        return False
    return not sums.overflow if sums else not _ABOUT_LENGTH.search(text)


def _matches(repro: Repro, finding: Finding, text: str) -> bool:
    patterns, searched = repro.spec.recognise, f"{finding.evidence}\n{text}"
    same_class = repro.spec.failure_class == finding.failure_class
    return (
        same_class and bool(patterns) and all(re.search(pattern, searched) for pattern in patterns)
    )


def _check(
    failure_class: FailureClass, environment: Environment, catalog: Catalog
) -> Answer | None:
    """Ask the rules, filling gaps only with what cannot itself cause the failure."""
    if failure_class not in PREDICTABLE or environment.back_end not in (None, "cuda"):
        return None
    known = environment.engine in catalog.names
    traits = engine_traits(catalog.get(str(environment.engine)), False) if known else EngineTraits()
    capability = environment.compute_capability
    cuda = (
        (environment.torch_cuda if failure_class == "arch-mismatch" else None)
        or environment.cuda
        or environment.torch_cuda
    )
    if failure_class == "arch-mismatch" and cuda is None and traits.floor and capability:
        cuda = "12.4"  # an engine's floor holds for any toolkit
    if cuda is None or (
        capability is None and (failure_class == "arch-mismatch" or not environment.driver)
    ):
        return None
    arch = parse_target(capability or "8.0").arch
    # The error itself says that the driver was handed PTX.
    typed = (
        f"compute_{min(arch.number, 80)}"
        if failure_class == "ptx-too-new"
        else environment.arch_list
    )
    torch = environment.torch if failure_class in ("arch-mismatch", "toolchain-mismatch") else None
    archs = ArchList.parse(typed or f"{min(arch.number, 90) / 10}+PTX")
    profile = BuildProfile(cuda, archs, torch, engine=replace(traits, torch_reads_arch_list=False))
    answer = predict(profile, Card(environment.gpu or "the GPU", arch), environment.driver)
    if capability is None:
        answer = replace(answer, fix=None)  # it would name the arch that was assumed
    return answer if typed or answer.failure_class == failure_class else None
