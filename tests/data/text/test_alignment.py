"""Pieces against the places that their own tokeniser gives them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from raysweep.data.text.explanations import align, could_spell

PLAIN = "fever cough lactate no and of naive mg a sepsis 2 38.5 , . ( ) patient's".split()  # noqa: SIM905
ODD = ["≥", "µg", "°C", "naïve", "nai\u0308ve", "m²", "发热", "🙂", "→", "ﬁbrosis", "Straße", "a\u00adnd", "\n", "≥2"]


def trained(model, trainer, splitter, normaliser=None):
    tokeniser = Tokenizer(model)
    tokeniser.pre_tokenizer, tokeniser.normalizer = splitter, normaliser
    tokeniser.train_from_iterator(
        [" ".join(PLAIN[:9]), " ".join("abcdefghijklmnopqrstuvwxyz0123456789.,()'CS")], trainer
    )
    return tokeniser


BYTE_PIECES = [f"<0x{byte:02X}>" for byte in range(256)]
TOKENISERS = {
    "BERT": trained(
        models.WordPiece(unk_token="[UNK]"),
        trainers.WordPieceTrainer(special_tokens=["[UNK]"], show_progress=False),
        pre_tokenizers.BertPreTokenizer(),
        normalizers.BertNormalizer(),
    ),
    "GPT-2": trained(
        models.BPE(),
        trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False),
        pre_tokenizers.ByteLevel(add_prefix_space=False),
    ),
    "T5": trained(
        models.BPE(unk_token="<unk>", fuse_unk=True),
        trainers.BpeTrainer(special_tokens=["<unk>"], show_progress=False),
        pre_tokenizers.Metaspace(),
        normalizers.Sequence([normalizers.NFKC(), normalizers.Replace("\n", " ")]),
    ),
    "Llama": trained(
        models.BPE(byte_fallback=True),
        trainers.BpeTrainer(special_tokens=BYTE_PIECES, show_progress=False),
        pre_tokenizers.Metaspace(),
    ),
    "XLM": trained(
        models.BPE(unk_token="<unk>", end_of_word_suffix="</w>"),
        trainers.BpeTrainer(special_tokens=["<unk>"], end_of_word_suffix="</w>", show_progress=False),
        pre_tokenizers.Whitespace(),
    ),
}


@pytest.mark.parametrize("name", TOKENISERS)
@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(words=st.lists(st.sampled_from(PLAIN) | st.sampled_from(ODD), max_size=12))
def test_every_piece_is_found_where_its_tokeniser_cut_it(name, words):
    text = " ".join(["no", *words, "fever"])
    encoded = TOKENISERS[name].encode(text)
    found = align(["<s>", *encoded.tokens, "</s>"], text)
    assert (len(found.spans), found.whole) == (len(encoded.tokens) + 2, True)
    for piece, (start, end), (first, last) in zip(encoded.tokens, found.spans[1:], encoded.offsets, strict=False):
        assert could_spell(piece, text[first:last])
        if text[first:last].strip(" \n\u0308\u00ad") and piece != "▁":
            assert max(start, first) < min(end, last)


@pytest.mark.parametrize(
    ("pieces", "wanted"),
    [
        (["lactate", "[UNK]", "2", "caf", "##e"], ["lactate", "≥", "2", "caf", "é"]),
        (["", "lactate ", "≥", "≥ ", "2 ", "café", ""], ["", "lactate", "≥", "≥", "2", "café", ""]),  # SHAP
        (["lactate", " \ufffd", "\ufffd", " 2", " café", "<|endoftext|>"], ["lactate", "≥", "≥", "2", "café", ""]),
        (["lactate", "âī", "¥", "2", "caf", "Ã©"], ["lactate", "≥", "≥", "2", "caf", "é"]),  # without its Ġ
        (["lact@@", "ate", "&#8805;</w>", "2", "cafe</w>"], ["lact", "ate", "≥", "2", "café"]),
    ],
)
def test_pieces_as_explainers_print_them(pieces, wanted):
    text = "Lactate ≥ 2 café"
    assert [text[start:end].lower() for start, end in align(pieces, text).spans] == wanted


def test_an_unknown_piece_does_not_let_other_text_pass():
    assert len(align(["no", "[UNK]", "cough"], "no fever and dry cough").spans) == 1
    assert not (could_spell("fever", "cough") or could_spell("fever", "café"))
