"""Hold an engine's replies to a model's limits. This is the slow part of judging, and it takes and
returns only plain data, so that another process can do it."""

import math
import string
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from harness.reference.block import Weights
from harness.reference.forward import ForwardPass
from harness.reference.limits import (
    Figures,
    Noise,
    Oracle,
    Score,
    embedding_limit,
    probe,
    probe_noise,
)
from harness.reference.rounding import Rounding
from harness.reference.tokens import TOKENS, token_ids
from harness.reference.writer import Tensor

# A recipe's tolerances are written for llama in Q8_0, whose noise this is. They grow with it.
_NOISE_OF_TOLERANCES = 0.02
_BEYOND_ANY_ROUNDING = 1.0  # an RMS logprob error as large as the logits' own spread
_KEYS_THAT_SWAMP_A_SUM = 1024  # F16 has 11 bits
_PLAYS_OF_A_TOKEN = 6
_FREE_IN_JSON = np.isin(np.arange(len(TOKENS)), token_ids(string.ascii_lowercase))
_last = threading.local()


@dataclass(frozen=True)
class Said:
    """One reply, in characters that are each one token."""

    prompt: str
    text: str
    logprobs: Sequence[float] = ()
    in_json: bool = (
        False  # a grammar forced all but its small letters, and allowed only those there
    )


@dataclass(frozen=True)
class Standard:
    """What a cell's engine is held to."""

    file: Path
    roundings: tuple[Rounding, ...]  # it may be as rough as the roughest of these
    tolerances: Figures = field(default_factory=dict)
    open_oracle: Callable[[Path], Oracle] | None = None  # in place of our own pass


@dataclass(frozen=True)
class Assessment:
    count: int  # of the tokens or vectors that were judged
    figures: Figures
    limits: Figures
    worst: dict[str, str]  # for each figure, where the error was largest
    left_out: str = ""  # a token that is not among those judged, and why

    @property
    def nearest_to_its_limit(self) -> str:
        return max(self.figures, key=lambda name: self.figures[name] / self.limits[name])

    @property
    def is_within_limits(self) -> bool:
        return all(figure <= self.limits[name] for name, figure in self.figures.items())


@dataclass(frozen=True)
class _Marked:
    said: Said
    exact: Tensor  # the right logits, for each of its tokens
    score: Score
    positions: np.ndarray  # in the reply, of the tokens that are in the score

    def errors(self, figure: str) -> np.ndarray:
        return np.abs(self.score.logprob_errors) if "logprob" in figure else self.score.regrets

    def of_tokens(self, chosen: np.ndarray) -> "_Marked":
        return replace(self, score=self.score.of_tokens(chosen), positions=self.positions[chosen])


@dataclass
class _Examiner:
    standard: Standard
    oracle: Oracle
    noise: Noise | None = None
    roughness: float = 1  # of this model, against the one that tolerances are written for
    played: list[Oracle] = field(default_factory=list)


def _examiner(standard: Standard) -> _Examiner:
    """A thread keeps its last model open, since a cell's checks are judged one after another."""
    kept: _Examiner | None = getattr(_last, "examiner", None)
    stamp = standard.file.stat().st_mtime_ns
    if kept is None or kept.standard != standard or _last.stamp != stamp:
        if standard.open_oracle:
            oracle = standard.open_oracle(standard.file)
        else:
            oracle = ForwardPass(Weights(standard.file))
        played = [oracle.with_rounding(rounding) for rounding in standard.roundings]
        kept = _Examiner(standard, oracle, played=played)
        _last.examiner, _last.stamp = kept, stamp
    return kept


def assess_replies(standard: Standard, replies: Sequence[Said]) -> Assessment:
    examiner = _examiner(standard)
    if examiner.noise is None:
        examiner.noise = _measure_noise(examiner)
    marked = [_marked(said, examiner.oracle.logits(said.prompt, said.text)) for said in replies]
    noise = examiner.noise
    found = _assessed(marked, noise, examiner)
    if found.is_within_limits or found.figures.get("logprob_rms", 0) >= _BEYOND_ANY_ROUNDING:
        return found
    # The probe is a short text, and rounding may tell more on this one: sums over a long context
    # are rougher. So before an engine is blamed, it is played on these replies.
    exact = np.concatenate([each.exact for each in marked])
    for played in _sound_engines(examiner, replies):
        rounded = np.concatenate([played.logits(said.prompt, said.text) for said in replies])
        noise = Noise.largest([noise, Noise.between(exact, rounded)])
        found = _assessed(marked, noise, examiner)
        if found.is_within_limits:
            return found
    return _without_a_touchy_token(marked, found.nearest_to_its_limit, noise, examiner) or found


def _assessed(marked: Sequence[_Marked], noise: Noise, examiner: _Examiner) -> Assessment:
    whole = Score.joined([each.score for each in marked])
    by_text = {(each.said.prompt, each.said.text): len(each.positions) for each in marked}
    figures = whole.figures()
    limits = _tolerant(whole.limits(noise, sum(by_text.values())), examiner)
    worst = {name: _where(marked, name) for name in figures}
    return Assessment(len(whole.regrets), figures, {name: limits[name] for name in figures}, worst)


def _sound_engines(examiner: _Examiner, replies: Sequence[Said]) -> Iterator[Oracle]:
    yield from examiner.played
    if max(len(said.prompt + said.text) for said in replies) >= _KEYS_THAT_SWAMP_A_SUM:
        for rounding in examiner.standard.roundings:
            if rounding.arithmetic == "cpu":
                yield examiner.oracle.with_rounding(replace(rounding, key_by_key=True))


def _without_a_touchy_token(
    marked: Sequence[_Marked], figure: str, noise: Noise, examiner: _Examiner
) -> Assessment | None:
    """A rare token magnifies any rounding several times over. If one token alone breaks the
    limits, it is held to its own noise, and the others are judged without it."""
    reply, index = _worst_token(marked, figure)
    position = int(reply.positions[index])
    prompt, text = reply.said.prompt, reply.said.text[: position + 1]
    others = [
        each.of_tokens(each.positions != position)
        if each.said.prompt == prompt and each.said.text.startswith(text)
        else each
        for each in marked
    ]
    if not any(len(each.positions) for each in others):
        return None
    found = _assessed(others, noise, examiner)
    if not found.is_within_limits:
        return None
    token = reply.of_tokens(reply.positions == position)
    exact = np.tile(reply.exact[position], (_PLAYS_OF_A_TOKEN, 1))
    for rounding in examiner.standard.roundings:
        shifted = (replace(rounding, shift=n / _PLAYS_OF_A_TOKEN) for n in range(_PLAYS_OF_A_TOKEN))
        played = [examiner.oracle.with_rounding(each).logits(prompt, text)[-1] for each in shifted]
        own_noise = Noise.between(exact, np.stack(played))
        figures, limits = token.score.figures(), token.score.limits(own_noise, distinct_tokens=1)
        if all(figures[name] <= limits[name] for name in figures if "max" in name):
            why = f"whose own noise is {own_noise.logprob / noise.logprob:.1f} times the usual"
            return replace(found, left_out=f"{_place(reply, index)}, {why}")
    return None


def _measure_noise(examiner: _Examiner) -> Noise:
    oracle, roundings = examiner.oracle, examiner.standard.roundings
    exact = probe(oracle)
    if examiner.standard.tolerances:
        # A tolerance allows for a lossy cache by itself, whose noise must not count twice.
        usual = probe_noise(oracle, exact, [Rounding(each.arithmetic) for each in roundings])
        examiner.roughness = max(1, usual.logprob / _NOISE_OF_TOLERANCES)
    return probe_noise(oracle, exact, roundings)


def _marked(said: Said, exact: Tensor) -> _Marked:
    chosen = np.array(token_ids(said.text))
    if not said.in_json:
        score = Score.of(exact, chosen, np.array(said.logprobs))
        return _Marked(said, exact, score, np.arange(len(chosen)))
    free = np.flatnonzero(_FREE_IN_JSON[chosen])
    score = Score.of(np.where(_FREE_IN_JSON, exact[free], -np.inf), chosen[free], np.empty(0))
    return _Marked(said, exact, score, free)


def _tolerant(limits: Figures, examiner: _Examiner) -> Figures:
    roughness = examiner.roughness
    allowed = {name: limit * roughness for name, limit in examiner.standard.tolerances.items()}
    if "mean_regret" in allowed:  # a noisier engine errs both more often and by more
        allowed["mean_regret"] *= roughness
    if "logprob_rms" in allowed:
        allowed["logprob_max"] = (
            limits["logprob_max"] * allowed["logprob_rms"] / limits["logprob_rms"]
        )
    return {name: max(limit, allowed.get(name, 0)) for name, limit in limits.items()}


def _worst_token(marked: Sequence[_Marked], figure: str) -> tuple[_Marked, int]:
    """Return the reply, and the token's index in its score."""
    judged = (each for each in marked if len(each.errors(figure)))
    reply = max(judged, key=lambda each: each.errors(figure).max())
    return reply, int(reply.errors(figure).argmax())


def _place(reply: _Marked, index: int) -> str:
    return f"token {reply.positions[index] + 1} after a prompt of {len(reply.said.prompt)}"


def _where(marked: Sequence[_Marked], figure: str) -> str:
    reply, index = _worst_token(marked, figure)
    said, at, place = reply.said, reply.positions[index], f"worst at {_place(reply, index)}"
    if said.in_json:
        return place
    if "logprob" in figure:
        right = said.logprobs[at] - reply.score.logprob_errors[index]
        return f"{place}: {said.text[at]!r} got {said.logprobs[at]:.3f}, where {right:.3f} is right"
    return f"{place}: {said.text[at]!r} came, where {TOKENS[reply.exact[at].argmax()]!r} is best"


def assess_vectors(
    standard: Standard, vectors: Sequence[tuple[str, Sequence[float]]]
) -> Assessment:
    """Each text's vector has a limit of its own. The one nearest to its limit speaks for all."""
    oracle, judged = _examiner(standard).oracle, []
    for text, given in vectors:
        exact = oracle.embedding(text)
        vector = np.array(given)
        distance = math.inf
        if vector.shape == exact.shape and np.linalg.norm(vector) > 0:
            distance = float(np.linalg.norm(vector / np.linalg.norm(vector) - exact))
        judged.append((distance, embedding_limit(oracle, text, exact, standard.roundings), text))
    distance, limit, text = max(judged, key=lambda each: each[0] / each[1])
    name = "embedding_error"
    where = f"worst for a text of {len(text)} tokens"
    return Assessment(len(vectors), {name: min(distance, 2)}, {name: limit}, {name: where})
