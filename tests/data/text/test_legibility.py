"""Notes that would not be split into their words."""

import pandas as pd
import pytest

from raysweep.data.tables.reader import read_table
from raysweep.data.text.markup import without_markup
from raysweep.errors import InputError
from raysweep.space.load import Paths, load_space
from raysweep.sweep.plan import make_plan
from tests.tables import note_rows, tiny_space

ROWS = [row | {"text": " ".join(row["text"].split())} for row in note_rows()]
MARKED = {
    "RTF": lambda text: r"{\rtf1\ansi{\fonttbl{\f0 Arial;}}\pard {\b " + text.replace("é", r"\'e9") + r"}\par}",
    "HTML": lambda text: (
        f"<html><style>p {{color: red}}</style><p><b>{text[:2]}</b>{text[2:].replace('é', '&eacute;')}"
    ),
}
CHINESE = "患者因发热咳嗽三天入院，考虑肺部感染并给予抗生素治疗。"  # noqa: RUF001


def planned(folder, change, **task):
    rows = [row | {"text": change(row["text"])} for row in ROWS]
    space, path = load_space(str(tiny_space(folder, rows, task)))
    return make_plan(space, Paths(path, None), folder).manifest.tasks["ward"]


@pytest.mark.parametrize("kind", MARKED)
def test_markup_is_stripped_by_default_and_else_named_before_training(tmp_path, kind):
    (warning,) = (one for one in planned(tmp_path, MARKED[kind], strip_markup=False).warnings if kind in one)
    assert "120 of 120 notes, first at line 2" in warning
    assert "`strip_markup: true`" in warning
    stripped, clean = planned(tmp_path, MARKED[kind]), planned(tmp_path, str)
    assert (stripped.cohort_id, stripped.warnings) == (clean.cohort_id, clean.warnings)


def test_stripping_keeps_text_that_only_looks_like_a_tag():
    notes = [
        "BP<baseline, septic&nbsp;shock",
        "<p>pt <unresponsive> ok<br/>temp<normal today",
        "<cda:x a='1'>K &gt;5</cda:x>",
    ]
    stripped = without_markup(read_table(pd.DataFrame({"text": notes}), ["text"]), "text").str.split().str.join(" ")
    assert stripped.tolist() == ["BP<baseline, septic shock", "pt <unresponsive> ok temp<normal today", "K >5"]


@pytest.mark.parametrize(
    ("note", "plain"),
    [
        ("<r><hdr>seen</hdr><TEXT><![CDATA[BP <90 & septic]]></TEXT></r>", "seen BP <90 & septic"),
        ("<?xml version='1.0'?><section><title>septic</title><text>plan</text></section>", "septic plan"),
        ("<!DOCTYPE html><head><style>p {}</style></head><!-- by an editor --><p>septic", "septic"),
        ("stable <br> CRP <? septic <br> K <!! high <br> plan", "stable CRP <? septic K <!! high plan"),
        ("K <!! septic. Plan &gt; ICU, R&notes", "K <!! septic. Plan > ICU, R&notes"),
        (r"see \\fs01\scans {septic} \septic", r"see \\fs01\scans {septic} \septic"),
    ],
)
def test_stripping_loses_no_words(note, plain):
    (stripped,) = without_markup(read_table(pd.DataFrame({"text": [note]}), ["text"]), "text")
    assert " ".join(stripped.split()) == plain


def test_a_plain_note_is_neither_stripped_nor_warned_of(tmp_path):
    def plain(text):
        return f"{text}\n  K <3.5 and >2, {{sic}} R\\L <name> 是"

    found = planned(tmp_path, plain)
    assert found.cohort_id == planned(tmp_path, plain, strip_markup=True).cohort_id
    assert not any("notes, first at" in warning for warning in found.warnings)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: str(text.encode()), "bytes or of a list"),
        (lambda text: str(text.split(",")), "bytes or of a list"),
        (lambda text: text.replace(" ", "\\n"), "in place of line breaks"),
        (lambda text: text.encode().decode("cp1252"), "wrongly decoded"),
        (lambda text: CHINESE if "septic" in text else text, "no spaces between words"),
    ],
)
def test_other_damage_is_named(tmp_path, change, cause):
    assert any(cause in warning for warning in planned(tmp_path, change).warnings)


@pytest.mark.parametrize(
    "text",
    [CHINESE, "主诉:发热三天 现病史:咳嗽咳痰 WBC 12.5 诊断:肺炎", "ผู้ป่วยมีไข้สูงและไอมาสามวัน ได้รับยาปฏิชีวนะทางหลอดเลือด"],
)
def test_a_script_with_no_spaces_is_refused_until_it_is_split(tmp_path, text):
    with pytest.raises(InputError, match=r"notes\.csv: A script with no spaces .* 120 of 120 notes.* segmenter"):
        planned(tmp_path, lambda _: text)
    split = " ".join(text[start : start + 3] for start in range(0, len(text), 3))
    assert not any("no spaces" in warning for warning in planned(tmp_path, lambda _: split).warnings)
