"""What a matrix expands to."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from harness.compat.gpus import model_name
from harness.compat.versions import branch
from harness.matrix.setup import setup_of
from harness.models.spec import DEFAULT_QUANT, ModelSpec
from harness.recipes.image import Image
from harness.recipes.launch_schema import Launch, Request
from harness.recipes.variant import Variant
from harness.support.naming import unique_slug
from harness.support.secrets import REFERENCE
from harness.vocabulary import (
    BASELINE_CHECK,
    BASELINE_REVISION,
    CHECK_DEMANDS,
    CHECKS,
    HUNT_REVISION,
    OTHER_DEMANDS,
    PARALLEL_REQUESTS,
    SPREAD_REVISION,
    FailureClass,
)


@dataclass(frozen=True)
class Model:
    name: str
    spec: ModelSpec = field(hash=False)
    folder: Path  # what a relative `path` starts from

    @cached_property
    def slug(self) -> str:
        return unique_slug(self.name)

    @property
    def kind(self) -> str:
        """This decides which checks suit it."""
        if self.spec.is_reference:
            return "embedding" if self.spec.embeds else "reference"
        return "canary" if self.spec.canary else "real"

    @cached_property
    def definition(self) -> dict[str, object]:
        """Defaults are left out, so that a key added in a later release changes nothing."""
        spec = self.spec
        left_out = {"architecture", *["context"] * (spec.context == spec.default_context)}
        given = spec.portable.model_dump(exclude_defaults=True, exclude=left_out)
        return ({"quant": DEFAULT_QUANT} if spec.canary or spec.reference else {}) | given


@dataclass(frozen=True)
class KnownFailure:
    failure_class: FailureClass | None = None
    reason: str | None = None
    gpus: tuple[str, ...] = ()
    branches: tuple[int, ...] = ()
    cpu_levels: tuple[str, ...] = ()
    finding: str | None = None  # text in the id, the case or the evidence of a hunt's finding

    def applies_on(self, gpu: str | None, driver: str | None, cpu_level: str | None) -> bool:
        conditions = (
            (gpu and model_name(gpu), self.gpus),
            (driver and branch(driver), self.branches),
            (cpu_level, self.cpu_levels),
        )
        return all(not allowed or found in allowed for found, allowed in conditions)


@dataclass(frozen=True)
class Near:
    """A reported failure, for a hunt to stay close to. None stands for what the report omits."""

    settings: tuple[tuple[str, str], ...] = ()  # by the recipe's names
    quant: str | None = None
    length: int | None = None  # of the prompt
    context: int | None = None
    style: str | None = None  # of the requests
    slots: int | None = None
    load_error: str | None = None  # a pattern. A model that is refused so is then a finding.
    ends_at: tuple[FailureClass, ...] = ()  # a finding of one of these classes ends the search


@dataclass(frozen=True)
class Hunt:
    """A search, which a cell makes in place of its checks. It ends by its cases or its time."""

    cases: int | None = None
    seconds: float | None = None
    seed: int = 0
    models: tuple[ModelSpec, ...] = ()  # with none, every family
    case: str | None = None  # the only one to try
    sanitize: bool = False
    jobs: int | None = None
    log: Path | None = None  # gets a line of JSON for each start of the engine
    near: Near | None = None
    part: tuple[int, int] = (0, 1)  # which of how many machines it is, where they share the cases


@dataclass(frozen=True)
class Obstacle:
    """Why a cell cannot be built or cannot take its model."""

    failure_class: FailureClass
    reason: str


@dataclass(frozen=True)
class Script:
    """A check from outside the recipe, which runs in place of the recipe's own."""

    launch: Launch
    folder: Path
    requests: tuple[Request, ...] = ()


@dataclass(frozen=True)
class Baseline:
    """A cell whose output another must match, on these prompts or else the built-in ones."""

    cell: "Cell"
    prompts: tuple[str, ...] = ()
    alone: bool = False  # it takes the place of the checks


@dataclass(frozen=True, eq=False)
class Cell:
    """One build of an engine, started in one way, with one model."""

    variant: Variant
    image: Image
    model: Model | None = None
    known_failures: tuple[KnownFailure, ...] = ()
    timeout: float = 300
    notes: tuple[str, ...] = ()
    obstacle: Obstacle | None = None
    forced: bool = False
    script: Script | None = None
    install: str | None = None  # the block's own command, filled in
    experiment: bool = False
    min_speed: tuple[tuple[str, float], ...] = ()  # for `prompt` and `generation`
    hunt: Hunt | None = None
    baseline: Baseline | None = None
    title: str | None = None  # the block's own name for its build, filled in
    own_program: Path | None = None  # where `variant.own_program_path` leads on this machine

    @cached_property
    def id(self) -> str:
        """Its name in selectors, results and tables."""
        return self._with_model(self.variant.id)

    @property
    def former_id(self) -> str:
        return self._with_model(self.variant.former_id)

    def _with_model(self, start: str) -> str:
        return f"{start}-{self.model.slug}" if self.model else start

    @cached_property
    def axes(self) -> dict[str, str | None]:
        """Each axis's value as text."""
        return {**self.variant.axes, "model": self.model.name if self.model else None}

    @property
    def launch(self) -> Launch:
        return self.script.launch if self.script else self.variant.launch

    @property
    def folders(self) -> dict[str, Path]:
        """The folders that the engine may read, by the names that templates use for them."""
        return {"recipe": self.variant.recipe.folder} | (
            {"repro": self.script.folder} if self.script else {}
        )

    @property
    def context(self) -> int:
        """The context length that the engine is started with."""
        if (option := self.variant.options.get("context", "")).isdecimal():
            return int(option)
        return (self.model.spec.context or self.model.spec.default_context) if self.model else 0

    @property
    def checks(self) -> tuple[str, ...]:
        return self.variant.checks or CHECKS

    @property
    def suited_checks(self) -> list[str]:
        """Those of its checks that its server is asked, in order."""
        if not (self.launch.server and self.model) or (self.script and self.script.requests):
            return []
        if self.variant.workload or self.hunt or (self.baseline and self.baseline.alone):
            return []
        if self.model.kind == "embedding":
            return ["embeddings"]
        names = [name for name in self.checks if self.model.kind in CHECK_DEMANDS[name].models]
        if "json" in names and not self.variant.recipe.spec.json_field:
            names.remove("json")
        if set(names) <= {"overflow"}:  # which is advisory, and a pass needs a judged answer
            names.insert(0, "answer")
        return names

    @cached_property
    def revisions(self) -> dict[str, int]:
        """All that today's release asks of this cell, each with its revision."""
        asked = {name: CHECK_DEMANDS[name].revision for name in self.suited_checks}
        if self.launch.server and self.model:
            suited = (item for item in OTHER_DEMANDS.items() if self.model.kind in item[1].models)
            asked |= {name: demand.revision for name, demand in suited if name != "gpu"}
        if "answer" not in asked and not self.min_speed:
            asked.pop("speed", None)
        if self.variant.uses_gpu:
            asked["gpu"] = OTHER_DEMANDS["gpu"].revision
        if self.variant.has_several_gpus and self.launch.server:
            asked["several-gpus"] = SPREAD_REVISION
        if self.hunt:
            asked["hunt"] = HUNT_REVISION
        if self.baseline:
            asked[BASELINE_CHECK] = BASELINE_REVISION
        return asked

    @property
    def slots(self) -> int:
        """How many requests the engine is asked to serve at once."""
        if self.variant.workload:
            return max(map(len, self.variant.workload))
        parallel = self.model and self.model.spec.is_reference and "parallel" in self.checks
        return PARALLEL_REQUESTS if parallel else 1

    @cached_property
    def setup(self) -> str:
        """Changes with the model or the launch, alike on every machine."""
        return setup_of(self)

    @cached_property
    def texts_with_references(self) -> list[str]:
        """What its start takes from the environment, each with the flag or name that gets it."""
        variant, program = self.variant, self.launch.server or self.launch.probe
        named = [*self.launch.env.items(), *(variant.env or ()), *variant.options.items()]
        texts = [f"{name}={value}" for name, value in named]
        words = [*(variant.entrypoint or ()), *(variant.command or ()), *(variant.args or ())]
        for before, word in pairwise(["", *(program.command if program else ()), *words]):
            texts.append(f"{before} {word}" if re.fullmatch(r"--?[\w-]+", before) else word)
        return [text for text in texts if REFERENCE.search(text)]

    def known_failure(
        self, gpu: str | None = None, driver: str | None = None, cpu_level: str | None = None
    ) -> KnownFailure | None:
        rules = (rule for rule in self.known_failures if rule.finding is None)
        return next((rule for rule in rules if rule.applies_on(gpu, driver, cpu_level)), None)

    def as_json(self) -> dict[str, object]:
        own: dict[str, object] = {
            "id": self.id,
            "backend": self.variant.backend_name,
            **self.axes,
            "image": self.image.name,
            **({"image_reference": self.variant.image} if self.variant.image else {}),
            "notes": list(self.notes),
        }
        if self.hunt:
            own["hunt"] = self.hunt.cases
        if self.baseline:
            own["baseline"] = self.baseline.cell.id
        if self.obstacle is None:
            return own
        return {**own, "class": self.obstacle.failure_class, "reason": self.obstacle.reason}
