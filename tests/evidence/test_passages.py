from random import Random

import numpy as np
import pytest

from raysweep.evidence.cases import NoteCase, StandIns
from raysweep.evidence.passages import GRAINS, Passages

NEGATED = [
    ("No metastases are seen, and the margin is clear.", "No", "metastases"),
    ("The patient denies fever, chills, or cough.", "denies", "cough"),
    ("Lymphovascular invasion:\nNot identified", "Not", "invasion"),
    ("Perineural invasion\nAbsent", "Absent", "invasion"),
    ("There is no evidence of\nmetastatic carcinoma.", "no", "carcinoma"),
    ("Negative for:\n- carcinoma\n- dysplasia", "Negative", "dysplasia"),
    ("Any chest pain? No, never.", "No", "pain"),
    ("Embolism was suspected, but was ruled out.", "ruled", "Embolism"),
    ("She doesn't have a fever or a rash.", "doesn't", "rash"),
    ("She has not yet become septic.", "not", "septic"),
    ("No pain while walking, fever, or cough.", "No", "cough"),
    ("Patient denies\n- fever\n- feeling septic", "denies", "septic"),
    ("Denies the following.\n- fever\n- cough", "Denies", "cough"),
    ("Pertinent negatives\n- fever", "negatives", "fever"),
    ("No growth of S. Aureus or septic emboli.", "No", "emboli"),
    ("Metastatic carcinoma is\nNOT identified in any of the twelve nodes examined.", "NOT", "carcinoma"),
    ("Lymphovascular invasion. Not identified in the sections.", "Not", "invasion"),
]


@pytest.mark.parametrize("grain", GRAINS)
@pytest.mark.parametrize(("statement", "negation", "finding"), NEGATED)
def test_a_finding_is_never_parted_from_its_negation(statement, negation, finding, grain):
    passages = Passages.of(f"Seen in clinic today.\n\n{statement}\n\nReview in a week.", grain).texts
    assert len(passages) >= 3
    (holder,) = (passage for passage in passages if finding in passage)
    assert negation in holder


def test_a_note_is_divided_as_coarsely_as_gives_enough_passages():
    assert Passages.of("Seen today. " * 6).grain == "sentence"
    clauses = Passages.of("He has a fever, and he coughs, but the film is clear.")
    assert clauses.texts == ["He has a fever,", "and he coughs,", "but the film is clear."]
    assert Passages.of("a fine film about the sea " * 5).texts[:2] == ["a fine film", "about the sea"]
    assert Passages.of("septic since noon").texts == ["septic", "since", "noon"]


def test_a_negated_list_ends_where_its_items_do():
    later = "The tumour invades the muscle and the fat beyond it."
    assert later in Passages.of(f"Negative for:\n- dysplasia\n- atypia.\n{later} {later}", "sentence").texts


def test_spans_that_touch_are_merged():
    note = Passages.of("One is. Two is. Three is. Four is. Five is. Six is.")
    assert [note.text[start:end] for start, end in note.spans([4, 0, 1])] == ["One is. Two is.", "Five is."]


@pytest.mark.parametrize("grain", GRAINS)
def test_passages_and_their_gaps_are_the_note(grain):
    rng = Random(0)
    parts = [
        "no",
        "Fever",
        "of",
        "but",
        ".",
        ". ",
        ", ",
        ":",
        "\n",
        "\n\n",
        " ",
        " ",
        "\u00a0",
        "é😀",
        "- ",
        "?",
        "2.5",
    ]
    for _ in range(400):
        text = "".join(rng.choices(parts, k=rng.randint(0, 40))) + "x" + rng.choice(["", " \n"])
        note = Passages.of(text, grain)
        assert "".join(map(str.__add__, note.gaps, [*note.texts, ""])) == text
        assert all(passage and passage == passage.strip() for passage in note.texts), text
        assert not "".join(note.gaps).strip()


def test_a_stand_in_that_the_patients_own_note_has_too_is_still_drawn_from_the_others():
    pool, note = StandIns.of(["Slept. Ate well."] * 3, "sentence"), Passages.of("Fell. Ate well.", "sentence")
    for own in range(3):
        case = NoteCase(note, np.ones(2, bool), pool, np.arange(3) != own)
        assert case.draw([0], np.random.default_rng(0))[0] in ("Slept.", "Ate well.")
