"""How wrong a reply is, and how wrong a sound engine's may be.

A token's regret is the best logit minus that of the engine's choice, in standard deviations of the
letters' logits. Each limit follows from the model's noise: how far its logits move when the pass
rounds as an engine does. docs/reference-models.md derives them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from harness.reference import chance
from harness.reference.rounding import Rounding
from harness.reference.tokens import LETTERS
from harness.reference.writer import Tensor

# An engine also rounds in places that the pass does not play. A limit allows for it to add as much
# variance again.
HEADROOM = math.sqrt(2)
# Standard deviations that a sound engine's figure never reaches: a mean, and the worst of millions.
_MEAN_SIGMAS, _WORST_SIGMAS = 4, 6
_NEAR_TIE_SIGMAS = 1.5
_PROBE_TOKENS, _POOLED_TOKENS = 160, 32

Figures = dict[str, float]


class Oracle(Protocol):
    """What knows a model's right output."""

    def logits(self, prompt: str, reply: str) -> Tensor: ...

    def embedding(self, text: str) -> Tensor: ...

    def with_rounding(self, rounding: Rounding) -> "Oracle":
        """Return one that computes as a sound engine does."""


@dataclass(frozen=True)
class Noise:
    logprob: float  # the RMS error of the best token's logprob
    regret: float  # the RMS error of the difference between two logits, in the unit of regret

    @classmethod
    def between(cls, exact: Tensor, played: Tensor) -> "Noise":
        best = exact.argmax(axis=1)
        errors = logprobs(played, best) - logprobs(exact, best)
        moved = (played - exact)[:, -len(LETTERS) :].std(axis=1) / _spread(exact)
        return cls(rms(errors), math.sqrt(2) * rms(moved))

    @classmethod
    def largest(cls, noises: Sequence["Noise"]) -> "Noise":
        return cls(max(noise.logprob for noise in noises), max(noise.regret for noise in noises))


@dataclass(frozen=True)
class Score:
    """Some tokens of an engine's, against the right logits."""

    regrets: np.ndarray
    runner_up_regrets: np.ndarray  # what the second best token would have cost
    logprob_errors: np.ndarray  # empty where the engine gave no logprobs

    @classmethod
    def of(cls, exact: Tensor, chosen: np.ndarray, given_logprobs: np.ndarray) -> "Score":
        second, best = np.sort(exact, axis=1)[:, -2:].T
        regrets = (best - exact[np.arange(len(exact)), chosen]) / _spread(exact)
        errors = given_logprobs - logprobs(exact, chosen)[: len(given_logprobs)]
        return cls(regrets, (best - second) / _spread(exact), errors)

    @classmethod
    def joined(cls, scores: Sequence["Score"]) -> "Score":
        return cls(*map(np.concatenate, zip(*(vars(s).values() for s in scores), strict=True)))

    def of_tokens(self, chosen: np.ndarray) -> "Score":
        """`chosen` has a truth value for each token."""
        return Score(*(values[chosen[: len(values)]] for values in vars(self).values()))

    def figures(self) -> Figures:
        found = {"mean_regret": float(self.regrets.mean()), "max_regret": float(self.regrets.max())}
        if len(self.logprob_errors):
            found["logprob_rms"] = rms(self.logprob_errors)
            found["logprob_max"] = float(np.abs(self.logprob_errors).max())
        return found

    def limits(self, noise: Noise, distinct_tokens: int) -> Figures:
        regret, logprob = HEADROOM * noise.regret, HEADROOM * noise.logprob
        # A sound engine may lose every near tie, since a reply that goes round in a circle meets
        # the same one again and again. Beyond those, it may have one unlucky token.
        near_ties = self.runner_up_regrets[self.runner_up_regrets < _NEAR_TIE_SIGMAS * regret]
        worst_regret = _WORST_SIGMAS * regret
        return {
            "mean_regret": float(near_ties.sum()) / len(self.regrets)
            + worst_regret / distinct_tokens,
            "max_regret": worst_regret,
            "logprob_rms": logprob * (1 + _MEAN_SIGMAS / math.sqrt(2 * distinct_tokens)),
            "logprob_max": _WORST_SIGMAS * logprob,
        }


def letters(seed: str, count: int) -> str:
    return "".join(LETTERS[index] for index in chance.integers(seed, count, len(LETTERS)))


PROBE = letters("probe", _PROBE_TOKENS)


def probe(oracle: Oracle) -> Tensor:
    """Return the logits after each token of a short random text."""
    return oracle.logits(PROBE[:2], PROBE[2:])


def probe_noise(oracle: Oracle, exact: Tensor, roundings: Sequence[Rounding]) -> Noise:
    played = (probe(oracle.with_rounding(rounding)) for rounding in roundings)
    return Noise.largest([Noise.between(exact, each) for each in played])


def embedding_limit(
    oracle: Oracle, text: str, exact: Tensor, roundings: Sequence[Rounding]
) -> float:
    """Return how far from the right vector a sound engine's may lie."""
    # The errors that we play are random, so a mean over many tokens loses them. Those of an
    # engine's sums in F16 are alike in every token, so a long text is no more exact than its start.
    texts = {text[:_POOLED_TOKENS]: oracle.embedding(text[:_POOLED_TOKENS]), text: exact}
    noise = max(
        float(np.linalg.norm(oracle.with_rounding(rounding).embedding(part) - vector))
        for rounding in roundings
        for part, vector in texts.items()
    )
    # Its numbers err together, so the distance is taken to be as uncertain as that of 8 of them.
    return HEADROOM * noise * (1 + _MEAN_SIGMAS / math.sqrt(2 * 8))


def logprobs(logits: Tensor, chosen: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted[np.arange(len(logits)), chosen] - np.log(np.exp(shifted).sum(axis=1)))


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def _spread(logits: Tensor) -> np.ndarray:
    of_letters = np.ma.masked_invalid(logits[:, -len(LETTERS) :])  # a grammar rules some out
    return np.asarray(of_letters.std(axis=1))
