"""Judge a reference model's replies against a forward pass in NumPy.

A token's regret is the best logit minus that of the engine's choice, in standard deviations of the
logits. A near tie that rounding flips costs almost nothing, and each token is judged on the
engine's own earlier ones, so text alone is enough.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness.checks.judges import Exchange, Judge, wrong
from harness.checks.outcome import Later, Seen
from harness.matrix.cell import Cell
from harness.models import chance
from harness.models.forward import ForwardPass, token_ids
from harness.models.reference import LETTERS, describe_reference
from harness.support import cancellation

# For llama and 192 tokens. docs/reference-models.md has what sound engines measure.
LIMITS = {"mean_regret": 0.006, "max_regret": 0.35, "logprob_rms": 0.07}
_USUAL_TOKENS, _USUAL_BLOCKS = 192, 2
# ggml's CUDA kernels take these types' offset from the activations' sum before rounding, so the
# rounding errors meet the uncentred quants.
_ROUGH_TYPES = dict.fromkeys(("Q4_0", "Q4_1", "Q5_0", "Q5_1"), 1.25)
# Its coarse scales leave the model's weights a third larger, which amplifies all rounding.
_ROUGH_TYPES["NVFP4"] = 1.5
_WORDS = {
    "mean_regret": "mean regret",
    "max_regret": "largest regret",
    "logprob_rms": "logprob error",
}


@dataclass(frozen=True)
class _Score:
    prompt_length: int
    regrets: NDArray[np.float32]
    logprob_errors: NDArray[np.float64]


class ReferenceJudge(Judge):
    tokens = 96

    def __init__(self, cell: Cell, file: Path) -> None:
        assert cell.model is not None
        self._cell, self._file, self._spec = cell, file, cell.model.spec

    @cached_property
    def _forward(self) -> ForwardPass:
        return ForwardPass(self._file, str(self._spec.reference))

    def prompt(self, seed: str, length: int | None = None) -> str:
        return "".join(
            LETTERS[index] for index in chance.integers(seed, length or 24, len(LETTERS))
        )

    def judge(self, exchanges: Sequence[Exchange], about: str = "") -> Later:
        return partial(self._judge, [self._readable(e, about) for e in exchanges], about)

    def _readable(self, exchange: Exchange, about: str) -> Exchange:
        reply = exchange.reply
        text, after = reply.text.strip(), f"after a prompt of {len(exchange.prompt)} tokens"
        if exchange.may_stop:  # past the context, an engine may rightly forget the start
            text = text[: max(0, self._cell.context - len(exchange.prompt) - 2)]
        if stray := next((letter for letter in text if letter not in LETTERS), None):
            raise wrong(about, f"{after} came {stray!r}, which this model never says")
        if not (exchange.may_stop or reply.looped) and len(text) < exchange.tokens - 1:
            raise wrong(
                about, f"{after}, the reply ended at {len(text)} of {exchange.tokens} tokens"
            )
        aligned = len(reply.logprobs) == len(reply.text.strip())
        logprobs = reply.logprobs[: len(text)] if aligned else []
        return replace(exchange, reply=replace(reply, text=text, logprobs=logprobs))

    def _score(self, exchange: Exchange) -> _Score:
        cancellation.pause()
        reply = exchange.reply
        logits = self._forward.logits(exchange.prompt, reply.text)
        chosen = logits[np.arange(len(logits)), token_ids(reply.text)]
        regrets = (logits.max(axis=1) - chosen) / logits[:, -len(LETTERS) :].std(axis=1)
        logprobs = chosen - np.log(np.exp(logits).sum(axis=1))
        errors = np.array(reply.logprobs) - logprobs[: len(reply.logprobs)]
        return _Score(len(exchange.prompt), regrets, errors)

    def _judge(self, exchanges: Sequence[Exchange], about: str) -> Seen:
        scores = [self._score(exchange) for exchange in exchanges if exchange.reply.text]
        if not scores:
            return Seen("no token to judge")
        regrets = np.concatenate([score.regrets for score in scores])
        errors = np.concatenate([score.logprob_errors for score in scores])
        figures = {"mean_regret": float(regrets.mean()), "max_regret": float(regrets.max())}
        if len(errors):
            if not np.isfinite(errors).all():
                raise wrong(about, "a logprob is not a finite number")
            figures["logprob_rms"] = float(np.sqrt(np.mean(errors**2)))
        distinct = {(exchange.prompt, exchange.reply.text) for exchange in exchanges}
        limits, reasons = self._limits(sum(len(text) for _, text in distinct))
        said = {n: f"{_WORDS[n]} {figures[n]:.2g}, limit {limits[n]:.2g}" for n in figures}
        widened = "".join(f"; wider limits: {reason}" for reason in reasons)
        seen = Seen(
            f"{len(regrets)} tokens; {'; '.join(said.values())}{widened}",
            {"tokens": len(regrets), **{name: round(value, 5) for name, value in figures.items()}},
            {name: round(limits[name], 5) for name in figures},
        )
        if over := next((name for name in figures if figures[name] > limits[name]), None):
            raise wrong(about, f"{said[over]}; {_where(scores, over)}{widened}", seen)
        return seen

    def _limits(self, tokens: int) -> tuple[dict[str, float], list[str]]:
        variant, limits, reasons = self._cell.variant, dict(LIMITS), []
        words = [*(variant.command or ()), *(variant.args or ()), variant.settings.get("env", "")]
        for tolerance in self._cell.launch.tolerances:
            if variant.meets(tolerance.when) and re.search(tolerance.args or "", " ".join(words)):
                limits = {n: max(v, getattr(tolerance, n) or 0) for n, v in limits.items()}
                reasons.append(tolerance.reason)
        roughness = self._roughness()
        limits = {name: limit * roughness for name, limit in limits.items()}
        # A flip is both likelier and dearer with more noise, and a short mean is less sure.
        limits["mean_regret"] *= roughness * math.sqrt(max(1, _USUAL_TOKENS / tokens))
        return limits, reasons

    def _roughness(self) -> float:
        """Return a sound engine's noise on this model, against that on llama in Q8_0."""
        types = self._spec.types
        shape = describe_reference(str(self._spec.reference), types).shape
        by_type = sum(_ROUGH_TYPES.get(name, 1) ** 2 for name in types) / len(types)
        return shape.roughness * math.sqrt(by_type * shape.blocks / _USUAL_BLOCKS)


def _where(scores: Sequence[_Score], figure: str) -> str:
    def errors(score: _Score) -> NDArray[np.floating]:
        return np.abs(score.logprob_errors) if figure == "logprob_rms" else score.regrets

    worst = max(scores, key=lambda score: errors(score).max(initial=0))
    return f"worst at token {errors(worst).argmax() + 1} after a prompt of {worst.prompt_length}"
