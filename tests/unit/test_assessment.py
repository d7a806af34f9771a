"""One token that rounding moves unusually far must not fail a sound engine, nor excuse a fault."""

import numpy as np
import pytest

from harness.reference.assessment import Said, Standard, assess_replies
from harness.reference.block import Weights
from harness.reference.forward import ForwardPass
from harness.reference.limits import logprobs
from harness.reference.making import family_header, write_model
from harness.reference.rounding import Rounding
from harness.reference.tokens import token_ids

# llama.cpp's reply. Its third token is off by 0.42, and the others by 0.05 in the mean.
PROMPT, REPLY, TOUCHY = "7jgk99S", "Afc9ueuAD1Jpeuc9", 2
TYPES = ["IQ1_M", "Q2_K", "IQ4_XS", "BF16", "IQ2_XXS", "IQ2_S"]
SHAPE = {"expert_units": 128, "experts": 16, "experts_used": 1, "heads": 2, "width": 256}


@pytest.fixture(scope="module")
def assess(tmp_path_factory):
    file = tmp_path_factory.mktemp("model") / "m.gguf"
    write_model(file, family_header("deepseek2", TYPES, SHAPE))
    right = logprobs(ForwardPass(Weights(file)).logits(PROMPT, REPLY), np.array(token_ids(REPLY)))

    def with_errors(errors, times=1):
        given = [logprob + errors.get(at, 0) for at, logprob in enumerate(right)]
        replies = [Said(PROMPT, REPLY, given)] * times
        return assess_replies(Standard(file, (Rounding("cpu"),)), replies)

    return with_errors


@pytest.mark.parametrize("times", [1, 2])
def test_a_touchy_token_is_held_to_its_own_noise_and_is_named(assess, times):
    found = assess({TOUCHY: -0.9}, times)
    assert found.is_within_limits and found.count == times * (len(REPLY) - 1)
    assert found.left_out.startswith("token 3 after a prompt of 7, whose own noise is")


@pytest.mark.parametrize(
    "errors", [{0: -0.9}, {9: -0.9}, {15: -0.9}, {TOUCHY: -3}, {TOUCHY: -1, 9: -0.9}], ids=str
)
def test_it_excuses_no_other_token_and_no_gross_error(assess, errors):
    found = assess(errors)
    assert not found.is_within_limits and (found.count, found.left_out) == (len(REPLY), "")


def test_a_reply_within_its_limits_keeps_every_token(assess):
    assert assess({TOUCHY: -0.1}).count == len(REPLY)
