"""Write the canary as a GGUF file, and as the config and tokenizer that some engines also want."""

import json
from collections.abc import Mapping
from pathlib import Path

import gguf

from harness.models import canary_weights as shape
from harness.models.writer import Tensor, write_tensors

CONTEXT_LENGTH = 4096
CHAT_TEMPLATE = "{% for message in messages %}{{ message['content'] }}{% endfor %}"
_EPSILON = 1e-6
_SPECIAL = {"unk": 0, "bos": 1, "eos": 2}


def write_canary(
    path: Path, architecture: str, quant: str, tensors: Mapping[str, Tensor] | None = None
) -> None:
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_name("gguf-matrix canary")
    writer.add_context_length(CONTEXT_LENGTH)
    writer.add_embedding_length(shape.WIDTH)
    writer.add_block_count(1)
    writer.add_feed_forward_length(shape.UNITS)
    writer.add_head_count(shape.HEADS)
    writer.add_head_count_kv(shape.HEADS)
    writer.add_layer_norm_rms_eps(_EPSILON)
    writer.add_rope_freq_base(shape.ROPE_BASE)
    writer.add_rope_dimension_count(shape.HEAD_SIZE)
    if architecture == "qwen2moe":
        writer.add_expert_count(shape.EXPERTS)
        writer.add_expert_used_count(shape.EXPERTS_USED)
        writer.add_expert_feed_forward_length(shape.UNITS)
        writer.add_expert_shared_feed_forward_length(shape.UNITS)
    _add_tokenizer(writer)
    write_tensors(writer, (tensors or shape.canary_tensors(architecture)).items(), quant)


def _add_tokenizer(writer: gguf.GGUFWriter) -> None:
    kind = gguf.TokenType
    writer.add_tokenizer_model("llama")
    writer.add_token_list(shape.TOKENS)
    writer.add_token_scores([0.0] * len(shape.TOKENS))
    writer.add_token_types(
        [kind.UNKNOWN, *[kind.CONTROL] * 2, *[kind.BYTE] * 256, *[kind.NORMAL] * 10]
    )
    writer.add_unk_token_id(_SPECIAL["unk"])
    writer.add_bos_token_id(_SPECIAL["bos"])
    writer.add_eos_token_id(_SPECIAL["eos"])
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)
    writer.add_chat_template(CHAT_TEMPLATE)


def write_config(folder: Path, architecture: str) -> None:
    ids = {"bos_token_id": _SPECIAL["bos"], "eos_token_id": _SPECIAL["eos"]}
    files = {
        "config.json": _model_config(architecture) | ids,
        "generation_config.json": {"do_sample": False, **ids},
        "tokenizer.json": _tokenizer(),
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "chat_template": CHAT_TEMPLATE,
            "add_bos_token": False,
            **{f"{name}_token": shape.TOKENS[index] for name, index in _SPECIAL.items()},
        },
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=1))


def _model_config(architecture: str) -> dict[str, object]:
    dense = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_act": "silu",
        "hidden_size": shape.WIDTH,
        "intermediate_size": shape.UNITS,
        "max_position_embeddings": CONTEXT_LENGTH,
        "num_attention_heads": shape.HEADS,
        "num_hidden_layers": 1,
        "num_key_value_heads": shape.HEADS,
        "rms_norm_eps": _EPSILON,
        "rope_theta": shape.ROPE_BASE,
        "tie_word_embeddings": False,
        "torch_dtype": "float16",
        "vocab_size": len(shape.TOKENS),
    }
    if architecture == "llama":
        return dense
    return dense | {
        "architectures": ["Qwen2MoeForCausalLM"],
        "model_type": "qwen2_moe",
        "decoder_sparse_step": 1,
        "moe_intermediate_size": shape.UNITS,
        "norm_topk_prob": False,
        "num_experts": shape.EXPERTS,
        "num_experts_per_tok": shape.EXPERTS_USED,
        "shared_expert_intermediate_size": shape.UNITS,
        "use_sliding_window": False,
    }


def _tokenizer() -> dict[str, object]:
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": index, "content": shape.TOKENS[index], "special": True, **plain}
            for index in _SPECIAL.values()
        ],
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "byte_fallback": True,
            "vocab": {token: index for index, token in enumerate(shape.TOKENS)},
            "merges": [],
        },
    }
