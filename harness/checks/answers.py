"""What to ask a model, and how to judge its reply."""

from dataclasses import dataclass

from harness.checks.outcome import CheckFailed
from harness.diagnose.looping import is_noise, looping_unit
from harness.models import oracle
from harness.models.spec import ModelSpec

DEFAULT_PROMPT = "What is the capital of France? Answer in two sentences."
_CANARY_TOKENS = 128
_REAL_TOKENS = 64


@dataclass(frozen=True)
class Question:
    prompt: str
    tokens: int
    exact: bool
    must_contain: str | None = None

    @classmethod
    def for_model(cls, spec: ModelSpec) -> "Question":
        if spec.canary:
            return cls(oracle.PROMPT, _CANARY_TOKENS, exact=True)
        return cls(spec.prompt or DEFAULT_PROMPT, _REAL_TOKENS, False, spec.answer)

    def judge(self, text: str) -> str:
        """Describe a right reply; raise for a wrong one."""
        return self._judge_exact(text.strip()) if self.exact else self._judge_sane(text.strip())

    def _judge_exact(self, text: str) -> str:
        # Engines differ by one in how they count, and some go on past the limit.
        expected = oracle.expected_digits(max(len(text), self.tokens - 1))
        if text != expected:
            at = next(i for i, digit in enumerate(expected) if text[i : i + 1] != digit)
            got, wanted = text[at : at + 16], expected[at : at + 16]
            raise CheckFailed(
                f"after {at} right digits came {got!r}, not {wanted!r}", "wrong-output"
            )
        return f"{len(text)} digits, all exact"

    def _judge_sane(self, text: str) -> str:
        if not text:
            raise CheckFailed("the reply is empty", "degenerate-output")
        if unit := looping_unit(text):
            raise CheckFailed(f"the reply loops on {unit[:60]!r}", "degenerate-output")
        if is_noise(text):
            raise CheckFailed(f"the reply is noise: {text[:80]!r}", "degenerate-output")
        if self.must_contain and self.must_contain.casefold() not in text.casefold():
            raise CheckFailed(
                f"the reply lacks {self.must_contain!r}: {text[:120]!r}", "wrong-output"
            )
        return f"a sane reply: {text[:120]!r}"
