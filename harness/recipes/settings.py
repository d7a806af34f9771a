"""The settings that a build of an engine takes, and how to say chosen values to it.

    settings = settings_for(variant, has_experts=True, help_text=help_text(launch))
    chosen = settings.completed({"ubatch": "4096"})  # which adds a batch of 4096
    settings.spell(chosen).args  # ("-b", "4096", "-ub", "4096")

Values are text. A setting that is not chosen is left to the engine.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from harness.compat.versions import numbers
from harness.diagnose.text import line_around
from harness.errors import InputError, choose
from harness.recipes.setting_schema import Need, Scope, Setting, Spelling
from harness.recipes.templates import fill, fill_words
from harness.recipes.variant import Variant

Chosen = Mapping[str, str]

_EXACT_CACHE_TYPES = ("f32", "f16")
_COMMON = 0.3  # a recipe draws the settings that matter most in at least this share of cases
_FLAG = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*")


@dataclass(frozen=True)
class Offered:
    """A setting as one build takes it."""

    name: str
    spec: Setting
    values: tuple[str, ...]  # to draw from; of sizes, those on and around the powers of two
    spellings: tuple[Spelling, ...]

    @property
    def is_size(self) -> bool:
        """Whether it also takes every number between its values."""
        return self.spec.sizes is not None

    @property
    def is_minor(self) -> bool:
        """Whether it governs a small part of the engine, and so seldom matters."""
        return not self.spec.tokens and self.spec.share < _COMMON

    def spelling_of(self, value: str) -> Spelling | None:
        if not self.spec.takes(value):
            return None
        return _first_that_says(value, self.spellings)


@dataclass
class Spelt:
    """Chosen values in the engine's words."""

    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    options: dict[str, str] = field(default_factory=dict)
    cache_types: dict[str, str] = field(default_factory=dict)  # of "k" and "v", where chosen
    approximations: tuple[str, ...] = ()  # other reasons why the output may rightly differ

    @property
    def is_lossy(self) -> bool:
        rounded = any(kind not in _EXACT_CACHE_TYPES for kind in self.cache_types.values())
        return rounded or bool(self.approximations)

    @property
    def axes(self) -> dict[str, object]:
        """What to lay over a variant's `given_axes`, to make the cell that has these settings."""
        env = tuple(sorted(self.env.items()))
        return {"args": self.args or None, "env": env or None, **self.options}


@dataclass(frozen=True)
class Settings:
    variant: Variant
    offered: Mapping[str, Offered]  # in the recipe's order

    def is_complete(self, chosen: Chosen) -> bool:
        """Whether each chosen value has the other settings that it needs."""
        return next(self._unmet(chosen), None) is None

    def completed(self, chosen: Chosen) -> dict[str, str]:
        """Return the values with what they need: other settings are added, or else changed."""
        values = dict(chosen)
        # Mending one need may break another, but a chain has no more links than there are needs.
        for _ in range(1 + sum(len(each.spec.needs) for each in self.offered.values())):
            unmet = next(self._unmet(values), None)
            if unmet is None:
                return values
            need, value = unmet
            mend = _value_that_meets(need, value, self.offered)
            if mend is None:
                break
            values[need.setting] = mend
        said = ", ".join(f"{name}={value}" for name, value in chosen.items())
        raise InputError(f"the settings {said} cannot all have what they need.")

    def spell(self, chosen: Chosen) -> Spelt:
        """Return the cell's own `args`, `env` and options, with the chosen values added."""
        variant = self.variant
        spelt = Spelt(args=tuple(variant.args or ()), env=dict(variant.env or ()))
        for name in chosen:
            choose(name, self.offered, "setting")
        for name, setting in self.offered.items():
            if name in chosen:
                self._add(spelt, setting, chosen[name])
        return spelt

    def refusal(self, log: str) -> str | None:
        """Return the line in which the engine turned its settings down, if it did."""
        for pattern in self.variant.recipe.spec.refusals:
            match = re.search(pattern, log)
            if match:
                return line_around(log, match.start(), len(match[0]))
        return None

    def _add(self, spelt: Spelt, setting: Offered, value: str) -> None:
        spelling = setting.spelling_of(value)
        if spelling is None:
            raise InputError(f"{self.variant.id} cannot be given {setting.name}={value}.")
        names = {**self.variant.template_values, "value": spelling.codes.get(value, value)}
        spelt.args += fill_words(spelling.args, names)
        spelt.env |= {name: fill(text, names) for name, text in spelling.env.items()}
        for name, text in spelling.options.items():
            spelt.options[name] = self._option(spelt, name, fill(text, names))
        spelt.cache_types |= dict.fromkeys(setting.spec.cache, value)
        if setting.spec.approximate:
            spelt.approximations += (setting.spec.approximate,)

    def _option(self, spelt: Spelt, name: str, text: str) -> str:
        """An option that holds a request's fields collects them. Any other is replaced."""
        option = self.variant.recipe.spec.options[name]
        so_far = spelt.options.get(name, self.variant.options[name])
        if option.fields_of and so_far != option.default:
            return f"{so_far} {text}"
        return text

    def _unmet(self, chosen: Chosen) -> Iterator[tuple[Need, str]]:
        declared = self.variant.recipe.spec.settings
        for name, value in chosen.items():
            # A hunt adds settings of its own, which no recipe declares.
            for need in _needs_of(declared.get(name) or self.offered[name].spec, value):
                other = chosen.get(need.setting, declared[need.setting].default)
                if not _meets(need, value, other):
                    yield need, value


def settings_for(
    variant: Variant,
    *,
    has_experts: bool = True,
    help_text: str | None = None,
    cores: int | None = None,
) -> Settings:
    """List the settings that apply to a build, and to a model with or without experts.

    `help_text` comes from harness/run/help_text.py. It tells which flags this very program
    has, even if its release is unknown. Without it, each setting's first spelling is taken.
    """
    declared = variant.recipe.spec.settings
    if help_text and not _flags_of(*declared.values()) & set(_FLAG.findall(help_text)):
        help_text = None  # a wrapper's own help says nothing about the engine
    present = {"gpu": variant.uses_gpu, "experts": has_experts}
    offered = {}
    for name, setting in declared.items():
        if not _is_in_scope(setting, variant) or not all(present[each] for each in setting.only):
            continue
        spellings = tuple(
            spelling
            for spelling in setting.spellings or [setting]
            if _is_in_scope(spelling, variant) and _is_in_help(spelling, help_text)
        )
        values = [value for value in _values(setting, cores) if _first_that_says(value, spellings)]
        if values:
            offered[name] = Offered(name, setting, tuple(values), spellings)
    return Settings(variant, _without_unmeetable(offered, declared))


def around_powers_of_two(smallest: int, largest: int) -> list[int]:
    """Sizes where tiles and padding change: each power of two, its neighbours, and both ends."""
    sizes = {smallest, largest}
    for exponent in range(largest.bit_length() + 1):
        power = 1 << exponent
        sizes |= {power - 1, power, power + 1}
    return sorted(size for size in sizes if smallest <= size <= largest)


def _values(setting: Setting, cores: int | None) -> list[str]:
    if setting.sizes is None:
        return setting.values
    smallest, largest = setting.sizes
    if setting.up_to_cores and cores:
        largest = min(largest, cores)
    return [str(size) for size in around_powers_of_two(smallest, largest)]


def _first_that_says(value: str, spellings: tuple[Spelling, ...]) -> Spelling | None:
    return next((each for each in spellings if not each.values or value in each.values), None)


def _is_in_scope(scope: Scope, variant: Variant) -> bool:
    if not variant.meets(scope.when):
        return False
    release = numbers(variant.version)
    if not release:
        return scope.before is None  # the user's own code counts as the newest
    if scope.since and release < numbers(scope.since):
        return False
    return scope.before is None or release < numbers(scope.before)


def _is_in_help(spelling: Spelling, help_text: str | None) -> bool:
    if not help_text:
        return True
    if spelling.if_help and not re.search(spelling.if_help, help_text):
        return False
    return _flags_of(spelling) <= set(_FLAG.findall(help_text))


def _flags_of(*spellings: Spelling) -> set[str]:
    flags = set()
    for spelling in spellings:
        flags |= {match[0] for match in map(_FLAG.match, spelling.args) if match}
        if isinstance(spelling, Setting):
            flags |= _flags_of(*spelling.spellings)
    return flags


def _needs_of(setting: Setting, value: str) -> list[Need]:
    return [need for need in setting.needs if not need.values or value in need.values]


def _meets(need: Need, value: str, other: str | None) -> bool:
    if other is None:
        return False
    if need.at_least_as_large:
        return int(other) >= int(value)
    return other in need.set_to


def _value_that_meets(need: Need, value: str, offered: Mapping[str, Offered]) -> str | None:
    other = offered.get(need.setting)
    if other is None:
        return None
    return next((each for each in need.set_to or [value] if other.spelling_of(each)), None)


def _without_unmeetable(
    offered: Mapping[str, Offered], declared: Mapping[str, Setting]
) -> dict[str, Offered]:
    """Drop each value that needs something which this build cannot be told."""

    def can_be_met(need: Need, value: str) -> bool:
        by_default = _meets(need, value, declared[need.setting].default)
        return by_default or _value_that_meets(need, value, offered) is not None

    kept = {}
    for name, setting in offered.items():
        values = tuple(
            value
            for value in setting.values
            if all(can_be_met(need, value) for need in _needs_of(setting.spec, value))
        )
        if values:
            kept[name] = Offered(name, setting.spec, values, setting.spellings)
    return kept
