"""Tokenisers as they come, and what `transformer:` says of a model that is no plain encoder."""

import json

import pytest

from raysweep.models.pretrained.encoder import load_encoder
from raysweep.models.sequence.loading import open_classifier
from tests.classifiers import TEXTS, save_classifier, saved_in, small_classifier, transformers


def test_a_folder_with_only_a_sentencepiece_model_loads(tmp_path):
    sentencepiece = pytest.importorskip("sentencepiece")
    with (tmp_path / "sentencepiece.bpe.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXTS), model_writer=file, vocab_size=60, minloglevel=2
        )
    small_classifier("xlm-roberta", pad_token_id=1)[0].save_pretrained(tmp_path)
    own, text = sentencepiece.SentencePieceProcessor(str(tmp_path / "sentencepiece.bpe.model")), "chest clear today"
    encoder = load_encoder(tmp_path, "model", window=16, frozen=True)
    for opened in (open_classifier(saved_in(tmp_path), "model"), encoder):
        (pieces,) = opened.tokeniser.pieces([text])
        assert opened.tokeniser.own.convert_ids_to_tokens(pieces[:, 0]) == own.encode(text, out_type=str)
        assert "".join(text[start:end] for _, start, end in pieces).replace(" ", "") == "chestcleartoday"


@pytest.mark.parametrize(
    ("saved", "asked", "piece", "warning"),
    [
        (None, None, "Fever", "It is given capitals"),
        (None, True, "fever", None),
        (False, None, "Fever", None),
        (True, None, "fever", "set `lowercase: false`"),
        (True, False, "Fever", None),
    ],
)
def test_a_cased_vocabulary_is_not_fed_lower_case_by_accident(tmp_path, saved, asked, piece, warning):
    small_classifier()[0].save_pretrained(tmp_path)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "no", "fever", "Fever"]
    (tmp_path / "vocab.txt").write_text("\n".join(pieces))
    if saved is not None:
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": saved}))
    encoder = load_encoder(tmp_path, "model", window=16, frozen=True, lowercase=asked)
    assert pieces[encoder.tokeniser.pieces(["Fever"])[0][0, 0]] == piece
    assert [warning in said for said in encoder.tokeniser.warnings] == [True] * bool(warning)
    # A classifier is audited as it is run, and transformers lowers the case unless it is told not to.
    audited = open_classifier(saved_in(tmp_path), "model", lowercase=asked).tokeniser
    (usual,) = transformers.AutoTokenizer.from_pretrained(tmp_path).tokenize("Fever")
    assert pieces[audited.pieces(["Fever"])[0][0, 0]] == (usual if asked is None else piece)
    assert len(audited.warnings) == (asked is None and usual == "fever")


def test_an_encoder_says_what_it_drops_or_assumes(tmp_path):
    def warnings(name):
        return load_encoder(tmp_path / name, "model", window=16, frozen=True).warnings

    (dropped,), (_, assumed) = (warnings(save_classifier(tmp_path / kind, kind).name) for kind in ("bert", "gpt2"))
    assert "head is dropped" in dropped
    assert "It is a decoder" in assumed
    assert all("models: [{classifier: …}]" in said for said in (dropped, assumed))
    transformers.AutoModel.from_pretrained(tmp_path / "bert").save_pretrained(tmp_path / "bert")
    assert warnings("bert") == []


def test_a_mask_token_that_the_encoder_has_no_embedding_for_is_not_its_baseline(tmp_path):
    tokeniser = transformers.AutoTokenizer.from_pretrained(save_classifier(tmp_path))
    assert load_encoder(tmp_path, "model", window=16, frozen=True).encoder.mask_id == tokeniser.mask_token_id
    tokeniser.add_special_tokens({"mask_token": "[SPARE]"})
    tokeniser.save_pretrained(tmp_path)
    edited = transformers.AutoModel.from_pretrained(tmp_path)
    edited.resize_token_embeddings(len(tokeniser) - 1, mean_resizing=False)
    edited.save_pretrained(tmp_path)
    assert load_encoder(tmp_path, "model", window=16, frozen=True).encoder.mask_id is None
