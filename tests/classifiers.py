"""Small Hugging Face classifiers and language models with their tokenisers, as users save them."""

import numpy as np
import pytest
import torch

from raysweep.models.fitting import seeded
from raysweep.models.pretrained.hub import Saved
from raysweep.models.sequence.layouts import LAYOUTS
from tests.tables import note_rows

transformers = pytest.importorskip("transformers")

_SIZES = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2, "initializer_range": 0.4}
_WIDE = {"intermediate_size": 24}
_OWN = {
    "distilbert": {"hidden_dim": 24},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "electra": _WIDE | {"embedding_size": 12},
    "gemma": _WIDE | {"num_key_value_heads": 1, "head_dim": 8},
    "mistral": _WIDE | {"num_key_value_heads": 1, "sliding_window": 9},
    "qwen2": _WIDE | {"num_key_value_heads": 1},
    "qwen3": _WIDE | {"num_key_value_heads": 1, "head_dim": 12},
    "modernbert": _WIDE | {"local_attention": 8, "cls_token_id": 0, "sep_token_id": 2, "norm_bias": True},
    "longformer": _WIDE | {"attention_window": 8},
}
DECODERS = ("gpt2", "llama", "mistral", "qwen2", "qwen3", "gemma")
OTHERS = ("electra", "gemma")
"""They have no layout, so they are run by their own forward method."""
ARCHITECTURES = (*LAYOUTS, *OTHERS)
TEXTS = [row["text"] for row in note_rows(40)]


def small_tokeniser(kind, length=48):
    """It has many words in several pieces."""
    if kind in ("bert", "distilbert", "electra"):
        empty = transformers.BertTokenizer({name: n for n, name in enumerate("[PAD] [UNK] [CLS] [SEP] [MASK]".split())})  # noqa: SIM905
        words = sorted({word for text in TEXTS for word in text.lower().replace(",", " ").split() if word.isalpha()})
        pieces = [piece for word in words for piece in ([word] if len(word) < 6 else [word[:3], f"##{word[3:]}"])]
        names = dict.fromkeys([*sorted(empty.get_vocab(), key=empty.get_vocab().get), *pieces, ",", "."])
        return transformers.BertTokenizer({name: n for n, name in enumerate(names)}, model_max_length=length)
    if kind in DECODERS:
        tokeniser = transformers.GPT2Tokenizer().train_new_from_iterator(TEXTS, 320, show_progress=False)
        tokeniser.pad_token = tokeniser.eos_token
    else:
        tokeniser = transformers.RobertaTokenizer().train_new_from_iterator(TEXTS, 320, show_progress=False)
    tokeniser.model_max_length = length
    return tokeniser


def small_classifier(kind="bert", length=48, **changes):
    tokeniser = small_tokeniser(kind, length)
    ids = {f"{name}_token_id": getattr(tokeniser, f"{name}_token_id") for name in ("pad", "bos", "eos")}
    sizes = _SIZES | _OWN.get(kind, _WIDE) | {"vocab_size": len(tokeniser), "max_position_embeddings": length + 8}
    config = transformers.AutoConfig.for_model(kind, **sizes | ids | changes)
    with seeded(0):
        model = transformers.AutoModelForSequenceClassification.from_config(config, attn_implementation="eager")
        with torch.no_grad():  # or a norm's or a bias's place in the arithmetic would go untested
            for parameter in (one for one in model.parameters() if one.ndim == 1):
                parameter += 0.2 * torch.randn_like(parameter)
    return model.eval(), tokeniser


def save_classifier(folder, kind="bert", length=48, **changes):
    for part in small_classifier(kind, length, **changes):
        part.save_pretrained(folder)
    return folder


def fitted_classifier():
    """A BERT that has learnt that "septic" means sick."""
    model, tokeniser = small_classifier(initializer_range=0.05, id2label={0: "well", 1: "sick"})
    rows, optimiser = note_rows(256, seed=1), torch.optim.Adam(model.parameters(), 0.01)
    inputs = tokeniser([row["text"] for row in rows], padding=True, truncation=True, return_tensors="pt")
    for batch in np.tile(np.arange(256).reshape(-1, 32), (10, 1)):
        labels = torch.tensor([rows[n]["sick"] for n in batch])
        optimiser.zero_grad()
        model(**{name: values[batch] for name, values in inputs.items()}, labels=labels).loss.backward()
        optimiser.step()
    return model, tokeniser


CHAT = "{% for message in messages %}<|user|>{{ message.content }}<|end|>{% endfor %}<|assistant|>"
_LANGUAGE_MODELS = {
    "gpt2": {},
    "llama": _WIDE,
    "mistral": _WIDE | {"sliding_window": 20, "num_key_value_heads": 1},
    "qwen3": _OWN["qwen3"],
    "mamba": {"state_size": 4, "initializer_range": 1.0, "time_step_max": 0.02},
    "t5": {"d_kv": 8, "d_ff": 24, "decoder_start_token_id": 1},
    "bart": {
        "encoder_ffn_dim": 24,
        "decoder_ffn_dim": 24,
        "decoder_layers": 2,
        "decoder_attention_heads": 2,
        "init_std": 0.4,
    },
}
LANGUAGE_MODELS = tuple(_LANGUAGE_MODELS)


def save_language_model(folder, kind="llama", length=160, **changes):
    """Llama's has a chat template."""
    two_parts = kind in ("t5", "bart")
    tokeniser = small_tokeniser("roberta" if two_parts else "gpt2", length)
    if kind == "llama":
        tokeniser.add_special_tokens({"extra_special_tokens": ["<|user|>", "<|end|>", "<|assistant|>"]})
        tokeniser.chat_template = CHAT
    ids = {f"{name}_token_id": getattr(tokeniser, f"{name}_token_id") for name in ("pad", "bos", "eos")}
    sizes = (
        _SIZES | _LANGUAGE_MODELS.get(kind, _WIDE) | {"vocab_size": len(tokeniser), "max_position_embeddings": length}
    )
    auto = transformers.AutoModelForSeq2SeqLM if two_parts else transformers.AutoModelForCausalLM
    with seeded(0):
        auto.from_config(transformers.AutoConfig.for_model(kind, **sizes | ids | changes)).save_pretrained(folder)
    tokeniser.save_pretrained(folder)
    return folder


def saved_in(folder):
    return Saved(folder, folder)


class Remembering(dict):
    """A model's memory of its answers, with no store behind it."""

    def sync(self, if_due=False):
        pass
