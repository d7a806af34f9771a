"""The space of cases: its dimensions, and how a point in it becomes a case that can be afforded."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from harness.errors import InputError
from harness.models.spec import ModelSpec
from harness.recipes.settings import Offered, Settings
from harness.recipes.workload import context_needed, longest_prompt
from harness.reference.families import FAMILIES, Shape
from harness.reference.quant_types import MIXED, MIXED_TYPES
from harness.search.case import LEAST_CONTEXT, Case
from harness.search.workloads import STYLES, draw_workload

Point = dict[str, str]  # a value for each dimension that is not at its default
SETTING = "setting "  # starts the name of a setting's dimension

# The values that real models have, and the share of cases that change each size.
_SIZES = {
    "head_size": (0.35, (40, 64, 72, 80, 96, 112, 128, 192, 256, 320, 512)),
    "ratio": (0.35, (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 32)),
    "width": (0.3, (256, 288, 384, 512, 576, 768, 1024)),
    "units": (0.3, (96, 256, 288, 512, 704, 1024)),
    "experts": (
        0.35,
        ("1 of 16", "2 of 4", "4 of 16", "4 of 60", "6 of 64", "8 of 32", "10 of 160"),
    ),
    "window": (0.3, (16, 100, 256, 512, 4096)),
    "state_groups": (0.3, (1, 2, 4, 8)),
}
# Each type has kernels of its own, so most is learnt from a model of several. As the type of a
# point, MIXED stands for so many, drawn anew. Of the single types, the popular ones come oftener.
_TYPES_IN_A_MIXTURE = 6
_TYPE_WEIGHTS = {MIXED: 24, "F16": 5, "Q8_0": 3, "Q4_K": 2}
_SHORTEST, _LONGEST, _LONGEST_EDITED = 32, 1 << 16, 2600
# It is a product of sizes that overflows, and drawn one by one they are hardly ever all large.
_ALL_SIZES_LARGE = 0.1
_MOST_BATCHES = 128  # a prompt is cut short of this many of the engine's batches
_BYTES_A_SCORE = 12  # a batch's mask, its copy and a head's scores, for each token of the context
_OPERATIONS_A_WEIGHT, _MOST_EXPERT_WEIGHTS = 200, 80_000_000  # to write and decode a model
_OPERATIONS_A_SCORE = 150  # what a softmax costs beside the products around it


@dataclass(frozen=True)
class Dimension:
    share: float  # of the cases that do not leave it at its default
    weights: Mapping[str, float]

    def draw(self, chance: random.Random) -> str:
        return chance.choices(list(self.weights), list(self.weights.values()))[0]


@dataclass(frozen=True)
class Means:
    """What one case may cost."""

    operations: float  # of the forward pass, which an engine on a CPU pays as well
    operations_on_cpu: float  # where a setting moves the engine's work there
    memory: int


@dataclass(frozen=True)
class Space:
    models: Sequence[ModelSpec]  # what one of these leaves open is drawn
    types: Sequence[str]
    settings: Settings
    means: Means
    threads: int | None = None  # what an engine is limited to while it runs beside others

    @cached_property
    def dimensions(self) -> dict[str, Dimension]:
        found = {
            "model": Dimension(1, {spec.typed: 1 for spec in self.models}),
            "type": Dimension(1, {name: _TYPE_WEIGHTS.get(name, 1) for name in self.types}),
            "outliers": Dimension(0.08, {"on": 1}),
            "length": Dimension(1, _powers_of_two(_SHORTEST, _LONGEST)),
            "style": Dimension(1, STYLES),
            "slots": Dimension(0.3, dict.fromkeys(("2", "3", "4", "5", "8"), 1)),
            "room": Dimension(0.5, dict.fromkeys(("none", "odd", "double"), 1)),
        }
        for name, (share, values) in _SIZES.items():
            found[name] = Dimension(share, dict.fromkeys(map(str, values), 1))
        for name, setting in self.settings.offered.items():
            weights = dict.fromkeys(setting.values, 1.0)
            if setting.spec.tokens:
                weights = _powers_of_two(int(setting.values[0]), int(setting.values[-1]))
            found[SETTING + name] = Dimension(setting.spec.share, weights)
        return found

    def draw(self, chance: random.Random) -> Point:
        drawn = (item for item in self.dimensions.items() if chance.random() < item[1].share)
        point = {name: dimension.draw(chance) for name, dimension in drawn}
        if chance.random() < _ALL_SIZES_LARGE:
            point |= self._largest_sizes
        return point

    @cached_property
    def _largest_sizes(self) -> Point:
        batches = [SETTING + n for n, each in self.settings.offered.items() if each.spec.tokens]
        return {name: max(self.dimensions[name].weights, key=int) for name in ("length", *batches)}

    def with_its_threads(self, case: Case) -> Case:
        """Turn the limit on threads into a setting, if the engine has one that the case lacks."""
        for name, setting in self.settings.offered.items():
            if setting.spec.up_to_cores and self.threads and setting.spelling_of(str(self.threads)):
                return replace(case, settings={name: str(self.threads), **case.settings})
        return case

    def plain_case(self, model: ModelSpec, chance: random.Random) -> Case:
        """A model as it comes, with no setting, and some of every kind of request."""
        length = min(model.default_context // 2, _LONGEST_EDITED // 2)
        while length > _SHORTEST and _operations(Case(model, ()), length) > self.means.operations:
            length //= 2
        workload = draw_workload(chance, length, "edits", slots=1, embeds=model.embeds)
        return Case(model, workload).in_least_context()

    def case_at(self, point: Point, chance: random.Random) -> tuple[Case, Point]:
        """Return the case, and the part of the point that it could honour."""
        point = dict(point)
        case = self._with_model_of(point, chance)
        settings = self._settings_of(point, case, chance)
        batches = [int(v) for n, v in settings.items() if self.settings.offered[n].spec.tokens]
        # A size of batch is only tried by a prompt that fills it.
        length = max([_around(int(point["length"]), chance), *batches])
        length = min([length, *(size * _MOST_BATCHES for size in batches)])
        on_cpu = any(self.settings.offered[name].spec.on_cpu for name in settings)
        limit = self.means.operations_on_cpu if on_cpu else self.means.operations
        case, length = _affordable(case, length, limit, point)
        while length * min(length, max(batches, default=0)) * _BYTES_A_SCORE > self.means.memory:
            length //= 2
        for name, value in settings.items():
            if self.settings.offered[name].spec.tokens and int(value) > 2 * length:
                settings[name] = str(2 * length)
                point.pop(SETTING + name, None)
        point["length"] = str(1 << max(5, (length + 1).bit_length() - 1))
        slots, embeds = int(point.get("slots", 1)), case.model.embeds
        if length > _LONGEST_EDITED:  # an engine may compute it all again for each edit
            point["style"] = "prompts"
        workload = draw_workload(chance, length, point["style"], slots, embeds)
        case = replace(case, workload=workload, settings=self.settings.completed(settings))
        return _with_room(case, point.get("room"), chance), point

    def _with_model_of(self, point: Point, chance: random.Random) -> Case:
        model = next(spec for spec in self.models if spec.typed == point["model"])
        case = Case(model, ()).with_model(outliers=model.outliers or "outliers" in point)
        if model.reference and not model.quant:
            types = [point["type"]]
            if point["type"] == MIXED:
                types = chance.sample(MIXED_TYPES, _TYPES_IN_A_MIXTURE)
            case = case.with_model(quant="+".join(types))
        else:
            del point["type"]
        for name in (name for name in _SIZES if name in point):
            sizes = _sizes_for(case, name, point[name])
            try:
                if not sizes or sizes.keys() & model.shape.keys():
                    raise InputError("it does not apply to this model")
                case = case.with_model(shape={**case.model.shape, **sizes})
            except InputError:
                del point[name]
        return case

    def _settings_of(self, point: Point, case: Case, chance: random.Random) -> dict[str, str]:
        chosen = {}
        for name, setting in self.settings.offered.items():
            if SETTING + name not in point:
                continue
            lacks_experts = "experts" in setting.spec.only and "experts" not in case.traits
            # With a setting that may change the output, no reply has a right answer.
            if lacks_experts or setting.spec.approximate:
                del point[SETTING + name]
            else:
                chosen[name] = _value_of(setting, point[SETTING + name], chance)
        return chosen


def _powers_of_two(smallest: int, largest: int) -> dict[str, float]:
    """Each is as likely as the next, but for the tiny and the very large, which are slow."""
    powers = (1 << exponent for exponent in range(largest.bit_length()))
    weights = {str(size): 1.0 for size in powers if smallest <= size <= largest}
    for size in weights:
        if int(size) < 16 or int(size) >= _LONGEST:
            weights[size] = 0.25
        elif int(size) > 4096:
            weights[size] = 0.7
    return weights or {str(smallest): 1}


def _around(power: int, chance: random.Random) -> int:
    return max(1, power + chance.choice((-1, 0, 0, 1, chance.randint(0, power // 4))))


def _value_of(setting: Offered, drawn: str, chance: random.Random) -> str:
    if not setting.spec.tokens:
        return drawn
    near = str(_around(int(drawn), chance))
    return near if setting.spec.takes(near) else drawn


def _sizes_for(case: Case, dimension: str, value: str) -> dict[str, int]:
    """Return the sizes that a dimension stands for in this family; none if it has no such part."""
    if not case.model.reference:
        return {}
    has = FAMILIES[case.model.reference].shape
    if dimension == "experts":
        used, count = map(int, value.split(" of "))
        sizes = {"experts": count, "experts_used": used}
    elif dimension == "ratio" and "kv_heads" in has:
        kv_heads = 2 if int(value) <= 4 else 1
        sizes = {"heads": int(value) * kv_heads, "kv_heads": kv_heads}
    elif dimension == "ratio":
        sizes = {"heads": int(value)}
    elif dimension == "units":
        sizes = {"expert_units" if "experts" in has else "units": int(value)}
    else:
        sizes = {dimension: int(value)}
    return sizes if sizes.keys() <= has.keys() else {}


def _operations(case: Case, length: int) -> float:
    """Estimate the work of the forward pass."""
    shape = case.shape
    if shape is None:
        return 2e7 * length + 4e3 * length**2  # a twin of a usual size
    head = shape.head_size + (shape.value_size or shape.global_head_size or shape.head_size)
    attended = max(head, 2 * shape.latent)  # engines attend to the whole latent
    units = shape.units + shape.experts_used * shape.expert_units
    products = shape.heads * head * (shape.width + shape.latent) + 3 * shape.width * units
    products += 6 * shape.width * shape.state_size * max(shape.state_heads, 2) // 2
    scores = shape.heads * (2 * attended + _OPERATIONS_A_SCORE) * length / 2
    # Rewritten prompts come on top of the longest, and the last block computes few rows.
    passing = (2 * products * 2 * (length + 500) + scores * length) * (shape.blocks - 0.7)
    return passing + _OPERATIONS_A_WEIGHT * _expert_weights(shape)


def _expert_weights(shape: Shape) -> int:
    return 3 * shape.experts * shape.expert_units * shape.width * shape.blocks


def _fits(case: Case, length: int, limit: float) -> bool:
    is_bulky = case.shape and _expert_weights(case.shape) > _MOST_EXPERT_WEIGHTS
    return not is_bulky and _operations(case, length) <= limit


def _affordable(case: Case, length: int, limit: float, point: Point) -> tuple[Case, int]:
    """Make the model slimmer, and only then the prompt shorter."""
    slimmer = [
        ("width", {"width": 256}),
        ("units", {"units": 256, "expert_units": 128}),
        ("ratio", {"heads": 2, "kv_heads": 1}),
        ("head_size", {"head_size": 64, "width": 128}),
        ("ratio", {"heads": 1, "kv_heads": 1}),
    ]
    original, kept = case, dict(point)
    has = FAMILIES[case.model.reference].shape if case.model.reference else {}
    while True:
        for dimension, sizes in slimmer:
            if _fits(case, length, limit):
                return case, length
            smaller = {
                n: size for n, size in sizes.items() if n in has and size < getattr(case.shape, n)
            }
            if not smaller:
                continue
            shape = {**case.model.shape, **smaller}
            if has and FAMILIES[str(case.model.reference)].heads_fill_width:
                shape.pop("width", None)
            try:
                case = case.with_model(shape=shape)
            except InputError:
                continue
            point.pop(dimension, None)
        if _fits(case, length, limit) or length <= _SHORTEST:
            return case, length
        case, length = original, length // 2
        point.update(kept)


def _with_room(case: Case, room: str | None, chance: random.Random) -> Case:
    """Give it a context that its workload fills, or leaves an odd or a large part of."""
    needed = max(LEAST_CONTEXT, context_needed(case.workload))
    if room is None or case.model.embeds:
        return case.in_least_context()
    if room == "double" and longest_prompt(case.workload) < 8192:
        return case.with_model(context=_around(2 << needed.bit_length(), chance))
    return case.with_model(context=needed + (chance.randint(1, 300) if room == "odd" else 0))
