"""Every architecture in the folder, and every family."""

import numpy as np
import pytest
from support import weekly_except

from harness.reference.architectures import ARCHITECTURES
from harness.reference.block import Weights
from harness.reference.families import FAMILIES
from harness.reference.forward import ForwardPass
from harness.reference.limits import Noise, letters, probe, probe_noise
from harness.reference.making import (
    blind_spots,
    family_header,
    has_own_pass,
    write_draw,
    write_model,
)
from harness.reference.random_weights import RMS, Kind, decoded, random_matrix
from harness.reference.rounding import Rounding

SMALL = {"window": 40, "experts": 16, "expert_units": 32}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_pass_uses_its_whole_header_and_continues_as_it_would_start(tmp_path, architecture):
    family = next(each for each in FAMILIES.values() if each.architecture == architecture)
    shape = {name: size for name, size in SMALL.items() if name in family.shape}
    write_draw(file := tmp_path / "m.gguf", family_header(family.name, ["Q8_0"], shape))
    weights = Weights(file)
    assert has_own_pass(weights)
    used, fresh, text = ForwardPass(weights), ForwardPass(weights), letters("text", 150)
    if family.embeds:
        assert not np.allclose(used.embedding(text), used.embedding(text[::-1]), atol=1e-2)
        return
    used.logits(text, "abc")
    asked = text[:100] + "xyz", "hello"
    assert np.allclose(used.logits(*asked), fresh.logits(*asked), atol=1e-3)


@pytest.mark.integration
@pytest.mark.parametrize("quant", weekly_except(["Q8_0", "Q4_K", "F16"], "Q8_0"))
@pytest.mark.parametrize("family", weekly_except(FAMILIES, "llama", "gpt-oss", "mamba2", "bert"))
def test_a_family_sees_the_faults_that_are_played_in_its_pass(tmp_path, family, quant):
    assert write_model(tmp_path / "m.gguf", family_header(family, [quant])) == (True, ())


def test_a_head_that_rope_turns_little_of_still_sees_a_wrong_position(tmp_path):
    write_draw(file := tmp_path / "m.gguf", family_header("glm4-flash", ["Q4_K"]))
    assert blind_spots(Weights(file)) == []


@pytest.mark.parametrize("family", ["llama", "gemma3"])
def test_outliers_do_not_drown_a_model_in_its_own_rounding(tmp_path, family):
    def noise(outliers) -> Noise:
        write_draw(file := tmp_path / "m.gguf", family_header(family, ["Q8_0"]), 0, outliers)
        forward = ForwardPass(Weights(file))
        return probe_noise(forward, probe(forward), [Rounding("cpu")])

    assert noise(False).logprob < noise(True).logprob < 0.1


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("qwen2moe,width=100", "must be a multiple of 8, and 100 is not"),
        ("mamba2,width=100", "twice the width (200) must be a multiple"),
        ("llama,heads=14,kv_heads=4", "heads (14) must be a multiple of kv_heads (4)"),
        ("llama,head_size=63", "must be even"),
        ("llama,experts=8", "unknown size of llama 'experts'"),
        ("gpt-oss,experts_used=33", "more than the 32 experts"),
    ],
)
def test_a_shape_that_no_model_can_have_is_refused(cli, project, model, words):
    ran = cli("check", "--engine", "llama.cpp", "--model", model)
    assert (ran.code, words in ran.err) == (2, True), ran.err


@pytest.mark.parametrize("quant", ["Q4_K", "Q5_K", "Q5_1", "NVFP4"])
def test_types_with_several_scales_can_hold_the_small_weights_beside_outliers(quant):
    def size(rms):
        return decoded(random_matrix("m", (64, 256), Kind[quant], rms), Kind[quant]).std()

    smallest = 8 if quant == "NVFP4" else 64  # the type itself holds nothing much smaller
    assert size(RMS) / size(RMS / smallest) == pytest.approx(smallest, rel=0.4)
    assert 0 < size(RMS / 256) <= size(RMS / smallest)
