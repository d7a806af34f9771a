"""A case is a model, settings and a workload. This is what it is, and what came of trying it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from harness.errors import InputError, choose
from harness.models.spec import ModelSpec, typed_entry
from harness.recipes.settings import Settings
from harness.recipes.workload import Workload, context_needed, parse_workload, workload_text
from harness.reference.families import FAMILIES, Shape
from harness.results.record import SentRequest
from harness.support.document import Document
from harness.support.validation import validate
from harness.vocabulary import WRONG_ANSWERS, FailureClass

LEAST_CONTEXT = 256
CLEAR_EXCESS = 2.0  # a failure at under this multiple of its limit may pass in the next run
SANITIZERS = ("memcheck", "racecheck")
_MEMORY_FAULT = re.compile(r"ended by SIG(?:SEGV|BUS|ABRT)|corrupt|(?:free|malloc|chunk)\(\): ")
_PLACE_OR_NUMBER = re.compile(r"\S+:\d+:|\d+")
# `refused`, `too-large` and `too-slow` are the engine's right, and `error` is the machine's fault.
Status = Literal[
    "pass", "fail", "refused", "unsupported", "too-large", "too-slow", "known", "error"
]


@dataclass(frozen=True, eq=False)
class Case:
    model: ModelSpec
    workload: Workload
    settings: Mapping[str, str] = field(default_factory=dict)
    sanitizer: Literal["memcheck", "racecheck"] | None = None

    def __str__(self) -> str:
        settings = (f"{name}={value}" for name, value in sorted(self.settings.items()))
        parts = [self.model.typed, ", ".join(settings), self.requests, self.sanitizer]
        return "; ".join(filter(None, parts))

    @property
    def requests(self) -> str:
        return workload_text(self.workload)

    @property
    def context(self) -> int:
        return self.model.context or self.model.default_context

    @property
    def shape(self) -> Shape | None:
        """Its model's sizes, unless that is a twin."""
        family = self.model.reference
        return FAMILIES[family].shaped(self.model.shape) if family else None

    @property
    def traits(self) -> frozenset[str]:
        """The parts of its model that have kernels and caches of their own."""
        shape = self.shape
        if shape is None:
            return frozenset({self.model.twin_name})
        parts = {
            "attention": shape.heads,
            "experts": shape.experts,
            "window": shape.window,
            "state": shape.state_size,
            "latent": shape.latent,
            "embeddings": FAMILIES[str(self.model.reference)].embeds,
        }
        return frozenset(name for name, present in parts.items() if present)

    def with_model(self, **changes: Any) -> "Case":
        """Raises InputError for sizes that no model can have."""
        model = self.model.model_copy(update=changes)
        if model.reference:
            FAMILIES[model.reference].shaped(model.shape)
        return replace(self, model=model)

    def with_settings(self, more: Mapping[str, str]) -> "Case":
        return replace(self, settings={**self.settings, **more})

    def with_longer_reply(self, step: int, tokens: int) -> "Case":
        """End with that step, and give each of its replies at least so many tokens."""
        longer = tuple(replace(ask, reply=max(ask.reply, tokens)) for ask in self.workload[step])
        case = replace(self, workload=(*self.workload[:step], longer))
        return case if context_needed(case.workload) <= case.context else case.in_least_context()

    def in_least_context(self) -> "Case":
        """The model's usual context if the workload fits that, or else the next multiple of 256."""
        needed = context_needed(self.workload)
        if needed <= self.model.default_context:
            return self.with_model(context=None)
        return self.with_model(context=needed + -needed % LEAST_CONTEXT)


def parse_case(text: str, offered: Settings) -> Case:
    """Read a case as it prints itself."""
    parts = [part.strip() for part in text.split(";")]
    sanitizer = parts.pop() if parts[-1] in SANITIZERS else None
    if len(parts) not in (2, 3):
        raise InputError(
            "write a case as 'MODEL; NAME=VALUE, ...; REQUESTS', such as 'llama; 700>32'."
        )
    pairs = (
        pair.strip().partition("=") for part in parts[1:-1] for pair in part.split(",") if pair
    )
    settings = {choose(name, offered.offered, "setting"): value for name, _, value in pairs}
    offered.spell(settings)
    model = validate(Document(Path("--case"), typed_entry(parts[0])), ModelSpec)
    if not model.is_reference:
        raise InputError("a case needs a reference model or a twin.")
    case = Case(model, parse_workload(parts[-1]), settings, sanitizer)  # type: ignore[arg-type]
    return case if model.context else case.in_least_context()


@dataclass(frozen=True)
class Tried:
    status: Status
    summary: str = ""
    failure_class: FailureClass | None = None
    evidence: str = ""
    cause: str = ""  # alike for two failures that look alike
    excess: float = 0  # the worst figure, as a multiple of its limit
    failed_step: int | None = None
    kernels: frozenset[str] = frozenset()
    command: str = ""
    log_excerpt: str = ""
    sent: tuple[SentRequest, ...] = ()
    places: frozenset[str] = frozenset()  # the lines of the engine's source that a crash named
    closest_step: int | None = None  # of a pass: the one with the worst figure

    def is_cut_short_of(self, other: "Tried") -> bool:
        """An engine that logs from a thread of its own may abort before it has said all."""
        return bool(self.places) and self.places < other.places

    def adds_nothing_to(self, other: "Tried") -> bool:
        """That thread may also write into the abort's own line, and lengthen or split it."""
        shorter, longer = sorted((self._message, other._message), key=len)
        is_torn = bool(self.places) and self.places == other.places and shorter in longer
        is_alike = self.cause == other.cause or self._may_be_stray_write_of(other)
        return is_alike or is_torn or self.is_cut_short_of(other)

    def looks_like(self, other: "Tried") -> bool:
        return self.adds_nothing_to(other) or other.adds_nothing_to(self)

    def _may_be_stray_write_of(self, other: "Tried") -> bool:
        """It ends now in a signal and now in glibc's complaint, and neither names a place."""
        is_same_stage = (self.failed_step is None) == (other.failed_step is None)
        return is_same_stage and all(
            each.failure_class == "native-crash"
            and not each.places
            and _MEMORY_FAULT.search(each.evidence)
            for each in (self, other)
        )

    @property
    def _message(self) -> str:
        return " ".join(_PLACE_OR_NUMBER.sub("", self.evidence).split())

    @property
    def is_silent_crash_at_start(self) -> bool:
        return self.failure_class == "native-crash" and self.failed_step is None and not self.places

    @property
    def is_wrong_answer(self) -> bool:
        return self.failure_class in WRONG_ANSWERS

    @property
    def is_faint(self) -> bool:
        return self.is_wrong_answer and 0 < self.excess < CLEAR_EXCESS
