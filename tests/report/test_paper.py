"""What an author takes from the report."""

import re
import shutil
import subprocess

import pandas as pd
import pytest
import torch
from pypdf import PdfReader

from raysweep.report.exhibits import cells
from raysweep.report.exhibits.base import Table
from raysweep.report.paper.latex import table_latex
from tests.helpers import some
from tests.report.conftest import LABELS


def compiled(folder, *steps):
    """The PDF's pages, and the log's complaints."""
    if not shutil.which("pdflatex") or subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True).returncode:
        pytest.skip("needs pdflatex and booktabs")
    for program in steps:
        options = ["-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape"] * (program == "pdflatex")
        done = subprocess.run(
            [program, *options, "paper"], cwd=folder, capture_output=True, text=True, errors="replace"
        )
        assert done.returncode == 0, done.stdout[-2000:]
    log = (folder / "paper.log").read_text(errors="replace")
    pages = [page.extract_text() for page in PdfReader(folder / "paper.pdf").pages]
    return pages, re.findall(r"Overfull.*|.*undefined.*|Float too large.*|Missing character.*", log)


def test_every_table_and_figure_compiles_into_one_pdf_with_no_overfull_box(private, tmp_path):
    report = shutil.copytree(private[2][None], tmp_path / "report")
    pages, complaints = compiled(report, "pdflatex", "bibtex", "pdflatex", "pdflatex")
    assert complaints == []
    text = " ".join(pages)
    for kind, pattern in (("Table", "tables/*.csv"), ("Figure", "figures/*.svg")):
        numbers = [int(number) for number in re.findall(rf"{kind}\s*(\d+):", text)]
        assert numbers == list(range(1, len(some(report.glob(pattern))) + 1))
    assert not [path.name for path in report.glob("*/*.tex") if re.search(r"(?i)(table|figure)s? \d", path.read_text())]
    assert "Sarthak Jain" in text


def test_a_long_and_wide_table_fits_the_narrowest_page_and_repeats_its_heading(tmp_path):
    rows = {
        "Task": "W" * 70,
        "Label": LABELS * 4,
        "Seed": [n // 25 for n in range(100)],
        "Why": "a_b & 5% {of} $x^2$ " * 9,
    }
    frame = pd.DataFrame(rows | {f"Mammogram{n}": "-0.123 (-0.456 to 0.789)" for n in range(12)})
    shown = {name: cells.text(name) for name in frame}
    latex = table_latex(Table(name="wide", title="Wide", caption="[1] #", synthetic=False, frame=frame, shown=shown))
    document = r"\documentclass{article}\usepackage{booktabs, longtable}\begin{document}%s\end{document}"
    (tmp_path / "paper.tex").write_text(document % f"\n{latex}")
    pages, complaints = compiled(tmp_path, "pdflatex", "pdflatex")
    assert (complaints, len(pages) > 4, all("Seed" in page for page in pages)) == ([], True, True)
    assert " ".join(pages).count("0.789") == 1200
    (tmp_path / "paper.tex").write_text(document % re.sub(r"p\{\\dimexpr\\linewidth[^}]*\}", "l", f"\n{latex}"))
    assert "Overfull" in compiled(tmp_path, "pdflatex")[1][0]  # so the check can fail


@pytest.mark.parametrize("mode", [None, "--show-text"])
def test_figures_have_real_text_and_no_bitmap(private, mode):
    for path in some(private[2][mode].glob("figures/*.svg")):
        (page,) = PdfReader(path.with_suffix(".pdf")).pages
        fonts = {font.get_object()["/Subtype"] for font in page["/Resources"]["/Font"].values()}
        assert (len(page.images), fonts, "<image" in path.read_text()) == (0, {"/Type0"}, False), path.name
        assert re.search("attention|ROC AUC|Observed rate|output", page.extract_text()), path.name


def test_the_figure_of_differences_has_only_words_that_are_in_the_notes(private):
    words = {word for row in private[1] for word in re.findall(r"\w+|\W", row["text"].lower())}
    text = PdfReader(private[2][None] / "figures/figure3_differences1.pdf").pages[0].extract_text()
    assert set(some(re.findall(r"(\S+) \(\d[\d,]*\)", text))) - {"[number]"} <= words
    assert "the other" in text


def test_the_methods_give_what_ran_and_cite_it(wide):
    out, report, _ = wide
    methods, board = (report / "methods.txt").read_text(), pd.read_parquet(out / "leaderboard")
    tested = re.search(r"For codes, .*? covered 3 of the 25 labels \((.*?)\)", methods)[1]
    assert set(re.findall(r"diagnosis\w+", tested)) == set(board.query("task == 'codes'")["label"])
    test = pd.read_parquet(out / "instances").query("task == 'ward' and encoder == 'bow'")
    positives = int(test["labels"].str[0].sum())
    assert (
        f"{len(test)} test examples ({test['group_id'].nunique()} patients, {positives} positive examples)" in methods
    )
    for said in ("states of size 32", "classes counted equally", "weighted back", "integrated gradients (Sundararajan"):
        assert said in methods
    assert not re.search("rollout|adversar|Kendall|Wiegreffe and", methods)
    keys = set(some(re.findall(r"\\cite\{(\w+)\}", (report / "methods.tex").read_text())))
    assert keys == set(re.findall(r"@\w+\{(\w+),", (report / "references.bib").read_text()))


def test_the_methods_of_one_given_model_claim_no_comparison_erasure_or_training(boxed, wide):
    claims = "compared on the same resamples", "Erasure (DeYoung", "In training for", "We trained"
    given, trained = ((folder / "methods.txt").read_text() for folder in (boxed / "sentences/report", wide[1]))
    assert [(claim in given, claim in trained) for claim in claims] == [(False, True)] * len(claims)
    for said in ("sick", "those predicted negative were not judged", f"torch {torch.__version__}"):
        assert said in given
    assert "in the split that came with the data" in trained


def test_our_own_adversaries_are_not_credited_to_the_paper(private):
    sentences = re.split(r"(?<=\.)\s+(?=[A-Z])", (private[2][None] / "methods.txt").read_text())
    assert [("Jain" in one, "as raysweep defines" in one) for one in sentences if "adversary" in one] == [(False, True)]


def test_who_was_studied_has_each_labels_outcomes_and_the_patients(wide, boxed):
    source = pd.read_csv(wide[0].parent / "notes.csv").query("split == 'test'")
    outcomes = pd.read_csv(wide[1] / "tables/outcomes.csv").query("task == 'codes'").set_index("label")
    assert outcomes["test_positives"].to_dict() == source[LABELS].sum().to_dict()
    sizes, given = (pd.read_csv(folder / "tables/table3_cohorts.csv") for folder in (wide[1], boxed / "words/report"))
    assert set(sizes["test_patients"]) == {source["patient"].nunique()}
    assert (sizes["words"].notna().all(), given["words"].notna().any()) == (True, False)


def test_the_checklist_has_every_item_and_claims_only_what_is_stored(wide):
    items = pd.read_csv(wide[1] / "tables/tripod_ai.csv", dtype=str).fillna("").set_index("item")
    assert (len(items), {int(re.match(r"\d+", item)[0]) for item in items.index}) == (52, set(range(1, 28)))
    assert items.loc[["13", "17", "16", "14"], "source"].tolist() == ["the sweep", "the author", "the author", "both"]
    assert "the sweep" not in items.loc[["12b", "12g", "21"], "source"].tolist()
    assert "weighted" in items.loc["13", "given"]
    assert ((items["given"] + items["author"]) != "").all()
