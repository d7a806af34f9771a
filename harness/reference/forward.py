"""A reference model's forward pass in NumPy, on its decoded weights."""

import os

import numpy as np

from harness.reference.architectures import architecture
from harness.reference.block import CHUNK, Block, Fault, Weights
from harness.reference.rounding import Rounding
from harness.reference.tokens import token_ids
from harness.reference.writer import Tensor

_MEAN, _FIRST, _LAST = 1, 2, 3  # the values of `pooling_type`


class ForwardPass:
    """It keeps the last text's keys and values, so texts with a common start share that work."""

    def __init__(
        self, weights: Weights, rounding: Rounding | None = None, fault: Fault | None = None
    ) -> None:
        self._architecture = architecture(weights.header.architecture)
        self._outside = Block(weights, None, rounding, fault)
        self._blocks = [
            Block(weights, index, rounding, fault) for index in range(weights.header.blocks)
        ]
        self._seen = ""
        self._last_answer: dict[tuple[str, str], Tensor] = {}

    def with_rounding(self, rounding: Rounding) -> "ForwardPass":
        return ForwardPass(self._outside.weights, rounding)

    def logits(self, prompt: str, reply: str) -> Tensor:
        """Return a row for each token of the reply, given all that came before it."""
        if (prompt, reply) not in self._last_answer:  # many requests are sent twice running
            self._last_answer = {(prompt, reply): self._logits(prompt, reply)}
        return self._last_answer[prompt, reply]

    def _logits(self, prompt: str, reply: str) -> Tensor:
        text = prompt + reply[:-1]
        shared = min(len(os.path.commonprefix([self._seen, text])), len(prompt) - 1)  # noqa: RUF071
        state = self._last_states(text, shared - shared % CHUNK, wanted=len(reply))
        output = "token_embd" if self._outside.weights.header.is_tied else "output"
        logits = self._outside.linear(output, state)
        if cap := self._outside.key("final_logit_softcapping"):
            logits = np.tanh(logits / np.float32(cap)) * np.float32(cap)
        return logits

    def embedding(self, text: str) -> Tensor:
        """Return the text's vector, of length 1."""
        states = self._last_states(text, start=0, wanted=len(text))
        ways = {_MEAN: states.mean(axis=0), _FIRST: states[0], _LAST: states[-1]}
        pooled: Tensor = ways[self._outside.key("pooling_type")]
        return pooled / np.float32(np.linalg.norm(pooled))

    def _last_states(self, text: str, start: int, wanted: int) -> Tensor:
        self._seen = ""  # an interrupted pass leaves the blocks' memories out of step
        state = self._outside["token_embd.weight"][token_ids(text[start:])]
        if embed := getattr(self._architecture, "embed", None):
            state = embed(self._outside, state)
        for block in self._blocks:
            # No later block looks back at the last one's outputs, so it computes only those wanted.
            block.wanted = wanted if block is self._blocks[-1] else len(state)
            block.start, block.end, block.replied = start, len(text), wanted
            state = self._architecture.forward(block, state)
        self._seen = text
        if "output_norm.weight" in self._outside:
            state = self._outside.norm("output_norm", state)
        return state
