"""Rank a report's possible causes, and check them against the rules."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.compat.archlist import ArchList, parse_target
from harness.compat.gpus import Card
from harness.compat.predict import predict
from harness.compat.profile import Answer, BuildProfile, EngineTraits
from harness.diagnose.signatures import Finding, diagnose
from harness.recipes.catalog import Catalog
from harness.recipes.profile import engine_traits
from harness.repro.catalog import Repro
from harness.results.scrub import without_paths, without_secrets
from harness.triage.complaints import complaints
from harness.triage.condense import condensed, language_of
from harness.triage.crashes import first_error, shows_a_crash
from harness.triage.environment import Environment, read_environment
from harness.triage.symptoms import Sums, context_sums
from harness.vocabulary import FailureClass

PREDICTABLE = (
    "arch-mismatch",
    "ptx-too-new",
    "driver-too-old",
    "unsupported-arch-flag",
    "toolchain-mismatch",
)
_BORNE_OUT = 0.6
_ABOUT_LENGTH = re.compile(
    r"cache_lens|kv.?cache|custom_cache|context|\blong|max_new_tokens|\d ?tokens|上下文|长",
    re.IGNORECASE,
)
# An engine that cannot use the GPU logs these and goes on with the CPU.
_SURVIVED = re.compile(r"warning|ggml_cuda_init|pinned memory|init failure", re.IGNORECASE)
_ABOUT_THE_GPU = ("arch-mismatch", "driver-too-old", "driver-mismatch", "gpu-unavailable")
_FATAL_ON_ANY_DEVICE = ("model-unsupported", "model-corrupt", "context-overflow", "cpu-isa")
_SURE = 2.5
_LINK = re.compile(
    r"\b(?:[a-z]{2,8}://|www\.)\S+|\b[\w.-]{1,80}\.(?:com|co|org|net|io|cn|ai)/\S*|"
    r"\b(?:\d{1,3}\.){3}\d{1,3}:\d+|[\w.+-]{1,64}@[\w-]{1,64}\.[a-z]{2,}\S*",
    re.IGNORECASE,
)
_SOLVED = re.compile(
    r"\b(?:fixed|solved|resolved) (?:it|that|this)|已经?解决|解决了", re.IGNORECASE
)
_HOME = re.compile(
    r"(?:/home|/Users|[A-Za-z]:\\+Users)[/\\]+(?:[^/\\:\n'\"]{1,64}(?=[/\\])|[^\s/\\:'\"]{1,64})|~(?=/)"
)
_WINDOWS_FOLDERS = re.compile(r"(?:\b[A-Za-z]:|/local/folder)\\+(?:[^\\\n:\"']{1,120}\\+){0,32}")


@dataclass(frozen=True)
class Analysis:
    environment: Environment
    causes: list[Finding]
    first_error: str | None
    prediction: Answer | None
    sums: Sums | None
    repro: Repro | None
    language: str

    @property
    def failure_class(self) -> FailureClass:
        return self.causes[0].failure_class if self.causes else "unknown"


def analyse(report: str, catalog: Catalog, repros: Sequence[Repro]) -> Analysis:
    text = condensed(report)
    environment = read_environment(text)
    sums = context_sums(text, environment)
    checked = [
        (finding, _check(finding.failure_class, environment, catalog))
        for finding in diagnose(report)
    ]
    causes = [
        replace(
            finding, strength=finding.strength + _BORNE_OUT * _is_borne_out(finding, answer, sums)
        )
        for finding, answer in checked
        if not _is_another_index_error(finding, text, sums)
    ]
    causes = [replace(c, strength=0.5) if _SOLVED.search(c.evidence) else c for c in causes]
    causes = _below_the_fatal(causes)
    error = first_error(text)
    if shows_a_crash(text):  # a fall-back explains none but its own
        causes = [
            c for c in causes if c.failure_class != "cpu-fallback" or shows_a_crash(c.evidence)
        ]
    seen = {finding.failure_class for finding in causes}
    causes += [f for f in complaints(text, environment) if f.failure_class not in seen]
    causes.sort(key=lambda finding: -finding.strength)
    best = causes[0] if causes else None
    return Analysis(
        environment,
        [replace(finding, evidence=quotable(finding.evidence)) for finding in causes],
        first_error=error and quotable(error),
        prediction=next(
            (a for f, a in checked if best and f.failure_class == best.failure_class), None
        ),
        sums=sums,
        repro=next((r for r in repros if best and _matches(r, best, text)), None),
        language=language_of(text),
    )


def quotable(line: str) -> str:
    """Return a line of the report without its links, user paths and tokens."""
    line = _HOME.sub("/local/folder", _LINK.sub("(link)", without_secrets(line)))
    return without_paths(_WINDOWS_FOLDERS.sub("…/", line)).strip("`| ")


def _below_the_fatal(causes: list[Finding]) -> list[Finding]:
    """Rank a GPU fault that the engine survived below a failure that it cannot have caused."""
    if not any(c.failure_class in _FATAL_ON_ANY_DEVICE and c.strength >= _SURE for c in causes):
        return causes
    return [
        replace(c, strength=min(c.strength, _SURE - 0.1))
        if c.failure_class in _ABOUT_THE_GPU and _SURVIVED.search(c.evidence)
        else c
        for c in causes
    ]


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
    if failure_class not in PREDICTABLE:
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
