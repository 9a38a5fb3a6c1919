"""Save a Llama with a byte-level BPE tokeniser, such as SmolLM2, in float32 for `llama-server --jinja`.

python -m analysis.to_gguf MODEL FILE.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers


def _interleaved(weights: np.ndarray, heads: int) -> np.ndarray:
    """llama.cpp rotates neighbouring rows of a head, where transformers pairs its two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _add_tokeniser(writer: gguf.GGUFWriter, name: str, pre_tokeniser: str) -> None:
    tokeniser = transformers.AutoTokenizer.from_pretrained(name)
    tokens, added = tokeniser.convert_ids_to_tokens(range(len(tokeniser))), tokeniser.get_added_vocab()
    merges = json.loads(tokeniser.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokeniser)
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in added else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokeniser.bos_token_id)
    writer.add_eos_token_id(tokeniser.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokeniser.chat_template)


def convert(name: str, file: Path, pre_tokeniser: str = "smollm") -> Path:
    model = transformers.LlamaForCausalLM.from_pretrained(name, dtype=torch.float32)
    config, writer = model.config, gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    _add_tokeniser(writer, name, pre_tokeniser)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for own, parameter in model.named_parameters():
        weights, part = parameter.detach().numpy(), own.split(".")[-2]
        weights = _interleaved(weights, heads[part]) if part in heads else weights
        writer.add_tensor(str(names.get_name(own, try_suffixes=[".weight"])), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
