import re
from collections import Counter
from random import Random

import pytest
import spacy

from raysweep.data.sources.notes_table import table_cohort
from raysweep.data.text import tokeniser
from raysweep.data.text.tokeniser import TokenCache, tokenise
from raysweep.data.text.vocabulary import build_tokens
from raysweep.space.tasks import NotesTable
from raysweep.store.files import ArrowFiles
from tests.helpers import some
from tests.tables import note_rows, write_csv


def words(text):
    return tokenise([text])["words"][0].as_py()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr. Li can't give 5mg, B12.", "dr. li ca n't give qqq mg , qqq ."),
        ("on [**2101-1-1\n12**],[**Name**]seen", "on <deid> , <deid> seen"),
        ("by ___ on___.", "by <deid> on <deid> ."),
        ("[** open, then [**a**] end", "[ * * open , then <deid> end"),
        ("a " + "=" * 4000 + " b", "a = = = b"),
        ("x" * 250, " ".join(["x" * 100, "x" * 100, "x" * 50])),
        (" \n\t\u00a0", ""),
        ("Me\u0301nie\u0300re, cafe\u0301 caf\u00e9", "m\u00e9ni\u00e8re , caf\u00e9 caf\u00e9"),
    ],
    ids=range(8),
)
def test_words(text, expected):
    assert words(text) == expected.split()


def test_words_and_places_equal_spacy_on_whole_texts():
    rng, whole = Random(0), spacy.blank("en").tokenizer
    parts = [
        "Pt",
        "don't",
        "e.g.",
        "(left)",
        "3.5cm",
        "a-b",
        "naïve",
        "😀",
        "x/y",
        ",",
        ".",
        " ",
        " ",
        "\n",
        "\u00a0",
        ":",
    ]
    texts = ["".join(rng.choices(parts, k=rng.randint(0, 40))) for _ in range(300)]
    texts = [text for text in texts if not re.search(r"[^\w\s]{4}|\S{100}", text)]
    for text, row in zip(texts, tokenise(texts).to_pylist(), strict=True):
        expected = [token for token in whole(text) if not token.is_space]
        assert row["words"] == ["qqq" if re.search(r"\d", token.text) else token.text.lower() for token in expected]
        assert (row["starts"], row["lengths"]) == ([token.idx for token in expected], list(map(len, expected)))


def test_a_mark_and_a_cut_rule_keep_their_places():
    text = "😀 [**x y**] a------b"
    (row,) = tokenise([text]).to_pylist()
    found = [text[start : start + length] for start, length in zip(row["starts"], row["lengths"], strict=True)]
    assert found == ["😀", "[**x y**]", "a", "---", "b"]


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    """Three notes an example and two examples a patient, over many packs."""
    monkeypatch.setattr(tokeniser, "_PACK_CHARACTERS", 2000)
    rows = [row | {"stay": n // 3, "patient": n // 6, "sick": n // 3 % 2} for n, row in enumerate(note_rows(180))]
    task = NotesTable(path="x", text="text", labels="sick", group="patient", example="stay")
    return table_cohort("ward", task, write_csv(tmp_path / "notes.csv", rows))


@pytest.mark.parametrize("max_tokens", [5, 30, 1000])
def test_ids_counts_and_offsets_equal_a_plain_calculation(cohort, tmp_path, max_tokens):
    cache = TokenCache(ArrowFiles(str(tmp_path)), "paper")
    cache.fill([cohort])
    tokens = build_tokens(cohort, cache, min_documents=4, max_tokens=max_tokens)
    texts = cohort.texts(cohort.examples.index.to_numpy())
    documents = [words(text)[-max_tokens:] for text in texts]
    assert len(documents) == 60
    training = cohort.rows("train")
    counts = Counter(word for row in training for word in set(documents[row]))
    owners = Counter(
        word for word, _ in {(w, cohort.examples["group_id"][row]) for row in training for w in documents[row]}
    )
    expected = {word: (count, owners[word]) for word, count in counts.items() if count >= 4}
    assert expected
    assert {row.word: (row.documents, row.patients) for row in tokens.vocabulary[2:].itertuples()} == expected
    for row, document in enumerate(documents):
        found = tokens.vocabulary["word"][tokens.corpus.document(row)].tolist()
        assert found == [word if word in expected else "<unk>" for word in document]
    for row, places in zip(some(cohort.rows("test")), tokens.test.to_pylist(), strict=True):
        shown = [texts[row][start:end] for start, end in zip(places["starts"], places["ends"], strict=True)]
        assert ["qqq" if text.isdigit() else text.lower() for text in shown] == documents[row]
    assert tokens.cut == sum(len(words(text)) > max_tokens for text in texts)


def test_a_shared_note_is_tokenised_once_and_a_half_built_pack_is_not_used(cohort, tmp_path):
    cache = TokenCache(ArrowFiles(str(tmp_path)), "paper")
    assert cache.fill([cohort, cohort]) == 180
    assert cache.fill([cohort]) == 0
    index = next(tmp_path.glob("cache/*/*.index"))
    lost = (cache.index()["pack"] == index.stem).sum()
    index.unlink()
    index.with_suffix(".tokens").write_bytes(b"cut off")
    assert 0 < cache.fill([cohort]) == lost < 180
    assert len(build_tokens(cohort, cache, min_documents=1, max_tokens=9).corpus.ids) == 60 * 9


def test_clinical_tokens_keep_terms_and_mask_numbers_dates_and_ids():
    def words(text, kind="clinical"):
        return tokenise([text], kind)["words"].to_pylist()[0]

    assert words("pT3 HbA1c FiO2 pT2N0M0 V600E") == ["pt3", "hba1c", "fio2", "pt2n0m0", "v600e"]
    assert set(words("pT3 HbA1c FiO2", "paper")) == {"qqq"}
    for masked in (
        "42",
        "3.5",
        "03/04/2019",
        "Jan2019",
        "May5",
        "5May19",
        "MRN1234567",
        "S19-1234",
        "A12B34C56",
        "92yo",
    ):
        assert not any(map(str.isdigit, "".join(words(masked)))), masked
