"""Judge a reference model's replies by their numbers. harness/reference/ knows the right ones."""

import json
import math
import re
from collections.abc import Sequence
from functools import partial

from harness.checks.judges import FIGURE_WORDS, Exchange, Judge, wrong
from harness.checks.outcome import Later, Seen
from harness.matrix.cell import Cell
from harness.matrix.setup import tolerances_for
from harness.models.store import ModelFiles
from harness.reference.assessment import Assessment, Said, Standard, assess_replies, assess_vectors
from harness.reference.limits import letters
from harness.reference.rounding import Arithmetic, Rounding
from harness.reference.tokens import LETTERS
from harness.support import cancellation
from harness.support.offloading import offload
from harness.vocabulary import RUNNING_SERVER

JSON_LETTERS = 48
# Its key is no letter, so that a grammar has only one token to spell it with.
JSON_SCHEMA = {
    "type": "object",
    "properties": {"_": {"type": "string", "pattern": f"^[a-z]{{{JSON_LETTERS}}}$"}},
    "required": ["_"],
    "additionalProperties": False,
}
WEAKER_ORACLE = "judged against llama.cpp on a CPU in F32, as we have no pass for this model"


class ReferenceJudge(Judge):
    tokens = 96

    def __init__(self, cell: Cell, model: ModelFiles) -> None:
        self._context, self._standard = cell.context, standard_for(cell, model)
        self._weakened = tuple(f"this model cannot see {fault}" for fault in model.blind_to)
        if not model.own_pass:
            self._weakened += (WEAKER_ORACLE,)

    def prompt(self, seed: str, length: int | None = None) -> str:
        return letters(seed, length or 24)

    def judge(self, exchanges: Sequence[Exchange], about: str = "") -> Seen | Later:
        if any(exchange.reply.vectors is not None for exchange in exchanges):
            vectors = [pair for exchange in exchanges for pair in _vectors_in(exchange, about)]
            assess = partial(assess_vectors, self._standard, vectors)
            return partial(self._verdict, assess, "vectors", about)
        replies = [self._said_in(exchange, about) for exchange in exchanges]
        if not any(said.text for said in replies):
            return Seen("no token to judge")
        assess = partial(assess_replies, self._standard, [said for said in replies if said.text])
        return partial(self._verdict, assess, "tokens", about)

    def _said_in(self, exchange: Exchange, about: str) -> Said:
        reply = exchange.reply
        text, after = reply.text.strip(), f"after a prompt of {len(exchange.prompt)} tokens"
        if exchange.request and exchange.request.constrained:
            return _said_in_json(exchange, about)
        if exchange.may_stop:  # past the context, an engine may rightly forget the start
            text = text[: max(0, self._context - len(exchange.prompt) - 2)]
        if stray := next((letter for letter in text if letter not in LETTERS), None):
            raise wrong(about, f"{after} came {stray!r}, which this model never says")
        if not (exchange.may_stop or reply.looped) and len(text) < max(1, exchange.tokens - 1):
            raise wrong(
                about, f"{after}, the reply ended at {len(text)} of {exchange.tokens} tokens"
            )
        aligned = len(reply.logprobs) == len(reply.text.strip())
        logprobs = reply.logprobs[: len(text)] if aligned else []
        if not all(map(math.isfinite, logprobs)):
            raise wrong(about, f"{after}, a logprob is not a finite number")
        return Said(exchange.prompt, text, logprobs)

    def _verdict(self, assess: "partial[Assessment]", unit: str, about: str) -> Seen:
        cancellation.pause()
        found = offload(assess)
        figures, limits = found.figures, found.limits
        said = {n: f"{FIGURE_WORDS[n]} {figures[n]:.2g}, limit {limits[n]:.2g}" for n in figures}
        without = f", without {found.left_out}" if found.left_out else ""
        seen = Seen(
            f"{found.count} {unit}{without}; {'; '.join(said.values())}",
            {unit: found.count, **{name: _rounded(value) for name, value in figures.items()}},
            {name: _rounded(limit) for name, limit in limits.items()},
            weakened=self._weakened,
        )
        if not found.is_within_limits:
            worst = found.nearest_to_its_limit
            raise wrong(about, f"{said[worst]}; {found.worst[worst]}", seen)
        return seen


def _rounded(figure: float) -> float:
    return float(f"{figure:.4g}")


def _said_in_json(exchange: Exchange, about: str) -> Said:
    text = exchange.reply.text.rstrip()
    try:
        fields = json.loads(text)
        fits = list(fields) == ["_"] and re.fullmatch(f"[a-z]{{{JSON_LETTERS}}}", fields["_"])
    except (ValueError, TypeError):
        fits = None
    if not fits or not text.isascii():
        raise wrong(about, f"the reply is not the JSON that its schema allows: {text[:80]!r}")
    return Said(exchange.prompt, text, in_json=True)


def _vectors_in(exchange: Exchange, about: str) -> list[tuple[str, list[float]]]:
    texts, vectors = exchange.prompt.split("\n"), exchange.reply.vectors or []
    if len(vectors) != len(texts):
        raise wrong(about, f"{len(texts)} texts got {len(vectors)} vectors")
    if not all(math.isfinite(number) for vector in vectors for number in vector):
        raise wrong(about, "a vector holds a number that is not finite")
    return list(zip(texts, vectors, strict=True))


def standard_for(cell: Cell, model: ModelFiles) -> Standard:
    tolerances: dict[str, float] = {}
    for tolerance in tolerances_for(cell, cell.launch):
        for name in ("mean_regret", "max_regret", "logprob_rms"):
            if limit := getattr(tolerance, name):
                tolerances[name] = max(limit, tolerances.get(name, 0))
    if model.own_pass:
        return Standard(model.shards[0], _roundings(cell), tolerances)
    from harness.checks.engine_oracle import EngineOracle

    return Standard(model.shards[0], _roundings(cell), tolerances, EngineOracle.open)


def _roundings(cell: Cell) -> tuple[Rounding, ...]:
    """Return each way in which this cell's engine may compute."""
    variant, precision = cell.variant, cell.variant.recipe.spec.precision
    ways: list[Arithmetic] = ["cpu"]  # a GPU's engine may leave some of the work there
    if variant.uses_gpu or variant.image == RUNNING_SERVER:  # whose device cannot be seen
        ways.append("gpu")
    if precision.arithmetic != "ggml":
        ways.append("bfloat16")
    typed = [*(variant.command or ()), *(variant.args or ()), *variant.options.values()]
    words = " ".join([*(f"{name}={value}" for name, value in variant.env or ()), *typed])
    caches = (
        _cache_type(pattern, words) for pattern in (precision.key_cache, precision.value_cache)
    )
    key_cache, value_cache = caches
    return tuple(Rounding(way, key_cache, value_cache) for way in ways)


def _cache_type(pattern: str | None, words: str) -> str:
    from gguf import GGMLQuantizationType

    named = re.findall(pattern, words) if pattern else []
    types = {
        key: kind.name for kind in GGMLQuantizationType for key in (kind.name, str(kind.value))
    }
    found = types.get(named[-1].upper(), "F16") if named else "F16"
    return found if re.fullmatch(r"B?F(16|32)|I?Q[4-8]_\w+", found) else "F16"
