"""Put what a report gives into a hunt's terms: models, settings, requests and a kind of failure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.matrix.cell import Near
from harness.models.spec import ModelSpec
from harness.recipes.catalog import Recipe
from harness.triage.analysis import Analysis
from harness.triage.models import models_for, tensor_type
from harness.triage.tables import engine_row
from harness.vocabulary import WRONG_ANSWERS, FailureClass

_CRASHES: tuple[FailureClass, ...] = ("kernel-fault", "native-crash", "other-backend", "unknown")
_REFUSALS: tuple[FailureClass, ...] = ("model-unsupported", "model-corrupt")
_LONG_PROMPT, _LONGEST_PROMPT, _MOST_SLOTS = 4096, 16_384, 8
_SWITCHES = {
    "1": "on",
    "true": "on",
    "enabled": "on",
    "0": "off",
    "false": "off",
    "disabled": "off",
}


@dataclass(frozen=True)
class Likeness:
    models: list[ModelSpec]  # of the nearest families that the engine takes; each without a type
    near: Near
    args: list[str]  # the words of the flags that are no setting of the recipe's
    env: list[str]


def likeness_of(analysis: Analysis, recipe: Recipe) -> Likeness:
    found, hints = analysis.environment, analysis.hints
    settings: dict[str, str] = {}
    others: dict[str, list[str]] = {"args": [], "env": []}
    for kind, words in _written(analysis):
        meant = _setting_of(recipe, kind, words)
        if meant is None:
            others[kind] += words if kind == "args" else ["=".join(words)]
        elif recipe.spec.settings[meant[0]].takes(meant[1]):
            settings[meant[0]] = meant[1]
    slots = _number(analysis, "-np", "--parallel") or (4 if "at_once" in hints else 1)
    length = _LONG_PROMPT if "long_prompt" in hints and "edits" not in hints else None
    is_refused = analysis.failure_class in _REFUSALS or (
        analysis.failure_class == "unknown" and "wont_load" in hints
    )
    near = Near(
        settings=tuple(settings.items()),
        quant=tensor_type(analysis.setup.quant, recipe),
        length=min(analysis.prompt_tokens or 0, _LONGEST_PROMPT) or length,
        context=_number(analysis, "-c", "--ctx-size", "--ctx_size", "--n_ctx"),
        style="edits" if "edits" in hints else None,
        slots=min(slots, _MOST_SLOTS) if slots > 1 else None,
        load_error=_reason_for_refusal(analysis) if is_refused else None,
        ends_at=_REFUSALS if is_refused else _classes_like(analysis),
    )
    return Likeness(models_for(analysis.families, found.sizes, recipe), near, **others)


def _written(analysis: Analysis) -> Iterator[tuple[str, list[str]]]:
    yield from (("args", flag.split(" ", 1)) for flag in analysis.setup.args)
    yield from (("env", variable.split("=", 1)) for variable in analysis.setup.env)


def _setting_of(recipe: Recipe, kind: str, words: list[str]) -> tuple[str, str] | None:
    """As a setting, a flag gets each release's own spelling, and shrinking can drop it."""
    row, typed = engine_row(recipe.name), "".join(words[1:])
    groups = (names.split("|") for names in row.get("flags", {}))
    name = next((group[0] for group in groups if words[0] in group), words[0])
    if name in row.get("same_as", {}):
        setting_name, value = row["same_as"][name]
        return setting_name, value
    for setting_name, setting in recipe.spec.settings.items():
        for spelling in setting.spellings or [setting]:
            template = spelling.args[1:] if kind == "args" else [spelling.env.get(name, "")]
            if name not in (spelling.args[:1] if kind == "args" else spelling.env):
                continue
            if not (typed and "{{" in "".join(template)):  # the flag alone says its first value
                return setting_name, (spelling.values or setting.values or [""])[0]
            decoded = {code: value for value, code in spelling.codes.items()}.get(typed, typed)
            return setting_name, decoded if setting.takes(decoded) else _SWITCHES.get(
                typed.lower(), ""
            )
    return None


def _number(analysis: Analysis, *flags: str) -> int | None:
    values = (analysis.environment.launch_flags.get(flag, "") for flag in flags)
    return next((int(value) for value in values if value.isdecimal()), None)


def _reason_for_refusal(analysis: Analysis) -> str:
    phrase = analysis.causes[0].phrase if analysis.causes else None
    return f"(?i){re.escape(phrase)}" if phrase else ""


def _classes_like(analysis: Analysis) -> tuple[FailureClass, ...]:
    """One fault shows as noise or a near miss, and as one crash or another, by the model."""
    if analysis.failure_class in WRONG_ANSWERS:
        return WRONG_ANSWERS
    if analysis.evidence is None:
        return (*WRONG_ANSWERS, *_CRASHES, "hang")
    return _CRASHES if analysis.failure_class in _CRASHES else (analysis.failure_class,)
