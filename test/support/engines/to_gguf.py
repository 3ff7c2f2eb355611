"""Writes a Llama-architecture model with a byte-level BPE tokenizer as GGUF, in float32."""

import json
from pathlib import Path

import gguf
from safetensors.torch import load_file

LLAMA = gguf.MODEL_ARCH.LLAMA


def interleaved(weight, heads):
    """transformers rotates the two halves of a head against each other, and llama.cpp each pair of neighbours."""
    first, second = weight.unflatten(0, (heads, 2, -1)).unbind(1)
    pairs = first.new_empty(heads, 2 * first.shape[1], first.shape[2])
    pairs[:, 0::2], pairs[:, 1::2] = first, second
    return pairs.flatten(0, 1)


def to_gguf(folder, file):
    config, tokenizer, settings = (
        json.loads(Path(folder, f"{name}.json").read_text()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])

    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | special
    tokens = sorted(ids, key=ids.get)
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    # llama.cpp wants at least one.
    writer.add_token_merges(merges or ["a b"])
    writer.add_eos_token_id(ids[settings["eos_token"]])

    names = gguf.get_tensor_name_map(LLAMA, config["num_hidden_layers"])
    for name, weight in load_file(Path(folder, "model.safetensors")).items():
        count = heads.get(name.split(".")[-2])
        weight = interleaved(weight, count) if count else weight
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
