"""A paper's methods: the sentences on the audits, the works that are cited, and the document that gathers it all."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from raysweep import literature
from raysweep.audit.methods import METHODS
from raysweep.errors import counted, listed
from raysweep.findings import Audience, Finding
from raysweep.literature import ERASER, JAIN, NORMALISED_DROP, RETRAINING, SHORTCUTS, WIEGREFFE, Reference
from raysweep.models.hourly import SERIES_ENCODERS
from raysweep.report.exhibits.base import Picture, Table
from raysweep.report.paper.latex import escaped, figure_latex, table_latex
from raysweep.report.paper.of_models import either, of_data, of_embeddings, of_models
from raysweep.results.names import method_name
from raysweep.results.recommendations import by_earlier_rule
from raysweep.results.stored import SweepResults
from raysweep.units import FORMS
from raysweep.units.base import Statements
from raysweep.verdict.leaderboard import CONTROL
from raysweep.verdict.terms import NOT_ASKED

_ANALYSES = {
    "gradient_tau": "Kendall's τ with gradient × input",
    "permutation_delta": "{permutations} permutations",
    "logodds_jsd": "substitution of the regression's log odds",
    "adversary_jsd": "an adversary solved for within {epsilon:g} of the output",
    "tight_jsd": "a tightened bound on that adversary",
    "search_jsd": "an adversary found by {search_steps} steps of gradient search",
    "capped_jsd": "an adversary capped at the model's largest weight",
}
_SHARES = (
    "Each method was scored by the fall in the predicted class's calibrated probability on deleting its top units, and "
    "on replacing them by another patient's, as a share of the way from a random ranking to the largest fall that any "
    "method or search found {work}. The method to show was the cheapest whose share was clearly over {margin:g} and "
    "not clearly below the best. It was chosen on the same patients."
)
_LOOKS = (
    "Shares were tested for each checkpoint after 20, 40, 80 and so on patients a predicted class, in an order fixed "
    "beforehand, until the advice was known: test patients first, and then validation's. Intervals were Fieller's, "
    "with one made-up patient, at a one-sided α of 0.005 before the last look and 0.025 at it. A pass needed both "
    "kinds of removal, with α divided among the methods, and a failure either."
)
_RULES = {"single": "a single new word", "pair": "the order of two new words"}
_OF_OTHERS = [method.reference for method in METHODS.values()] + [kind.reference for kind in SERIES_ENCODERS.values()]
_WORKS = {str(work): work for work in (*vars(literature).values(), *_OF_OTHERS) if isinstance(work, Reference)}
_MARK = re.compile(f" ({'|'.join(map(re.escape, _WORKS))})")
_VENUE_FIELDS = {"inproceedings": "booktitle", "article": "journal", "misc": "howpublished"}
_DOCUMENT = r"""\documentclass[a4paper]{article}
\usepackage[margin=22mm]{geometry}
\usepackage{booktabs, graphicx, longtable}
\begin{document}
\raggedright
\setlength{\parskip}{1ex}
\section*{Methods}
\input{methods}
\bibliographystyle{plain}
\bibliography{references}
\clearpage
%s
\clearpage
%s
\end{document}
"""
_MOST_WAITING = 8  # LaTeX holds only so many figures that it has not placed


@dataclass(frozen=True)
class Methods:
    statements: list[list[tuple[str, str]]]
    """By paragraph: each sentence's topic, and its text with marks for references."""

    def paragraphs(self) -> list[str]:
        return [_in_words(" ".join(text for _, text in paragraph)) for paragraph in self.statements]

    def about(self, topics: Collection[str]) -> str:
        return _in_words(
            " ".join(text for paragraph in self.statements for topic, text in paragraph if topic in topics)
        )

    def latex(self) -> str:
        pieces = _MARK.split("\n\n".join(" ".join(text for _, text in paragraph) for paragraph in self.statements))
        return "".join(
            rf"~\cite{{{_WORKS[piece].key}}}" if place % 2 else "\n\n".join(map(escaped, piece.split("\n\n")))
            for place, piece in enumerate(pieces)
        )

    def cited(self) -> list[Reference]:
        marks = {mark for paragraph in self.statements for _, text in paragraph for mark in _MARK.findall(text)}
        return sorted((_WORKS[mark] for mark in marks), key=lambda work: (work.authors.strip("{"), work.key))

    def bibliography(self) -> list[str]:
        return [f"{_short(work)}. {work.title}. {work.venue}." for work in self.cited()]

    def bibtex(self) -> str:
        return "\n".join(map(_entry, self.cited()))


def methods_of(results: SweepResults, audience: Audience) -> Methods:
    """A sentence that counts patients is a `Finding`."""
    paragraphs = (
        [(topic, text.told(audience) if isinstance(text, Finding) else text) for topic, text in source(results)]
        for source in (of_data, of_models, _of_audits, of_embeddings)
    )
    return Methods(list(filter(None, paragraphs)))


def _in_words(text: str) -> str:
    return _MARK.sub(lambda mark: f" ({_short(_WORKS[mark[1]])})", text)


def _short(work: Reference) -> str:
    names = [author.split(",")[0].strip("{}") for author in work.authors.split(" and ")]
    authors = " and ".join(names) if len(names) < 3 else f"{names[0]} et al."
    return f"{authors}, {work.year}" if work.year else authors


def _entry(work: Reference) -> str:
    venue = _VENUE_FIELDS[work.kind]
    fields = {"author": work.authors, "title": f"{{{work.title}}}", venue: work.venue, "year": work.year}
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
    return f"@{work.kind}{{{work.key},\n{lines}}}\n"


def paper_files(methods: Methods, exhibits: Sequence[Table | Picture]) -> dict[str, bytes]:
    tables = {f"tables/{table.name}.tex": table_latex(table) for table in exhibits if isinstance(table, Table)}
    figures = {f"figures/{figure.name}.tex": figure_latex(figure) for figure in exhibits if isinstance(figure, Picture)}
    of_tables = [rf"\input{{{name}}}" for name in tables]
    of_figures = [rf"\input{{{name}}}" for name in figures]
    for place in range(_MOST_WAITING - 1, len(of_figures), _MOST_WAITING):
        of_figures[place] += r"\clearpage"
    files = {
        "paper.tex": _DOCUMENT % ("\n".join(of_tables), "\n".join(of_figures)),
        "methods.txt": "\n\n".join([*methods.paragraphs(), "\n".join(methods.bibliography())]) + "\n",
        "methods.tex": f"{methods.latex()}\n",
        "references.bib": methods.bibtex(),
    }
    return {name: text.encode() for name, text in (files | tables | figures).items()}


def _of_audits(results: SweepResults) -> Statements:
    yield from (("audit", sentence) for sentence in (*_of_attention(results), *_of_erasure(results)))
    if len(board := results.leaderboard[results.leaderboard["answer"] != NOT_ASKED]):
        yield from (("audit", sentence) for sentence in _of_methods(results, board))
        yield "output", _of_calibration(results, board)
        yield "audit", _SHARES.format(work=NORMALISED_DROP, margin=results.manifest.space["margins"]["faithful"])
        if any("drops" in card.analyses for card in results.manifest.cards):
            yield "audit", _LOOKS
    yield from (("audit", sentence) for sentence in (*_of_further_training(results), *_of_verdicts(results)))


def _of_attention(results: SweepResults) -> Iterator[str]:
    audit = results.manifest.space["audit"]
    networks = [model for model in results.models if not model.first.is_reference]
    if ran := [words for column, words in _ANALYSES.items() if any(model.has(column) for model in networks)]:
        apart = ", taking each label's own attention apart" if any(model.first.per_label for model in networks) else ""
        yield f"On the test set, attention was audited by {listed(ran).format(**audit)}{apart} {JAIN}."
    if any(model.samples_gradients for model in networks):
        which = "" if audit["sample_gradients"] else " through a transformer"
        yield f"Gradients{which} were taken on a stratified sample of at most {audit['sample']} documents a label."


def _of_erasure(results: SweepResults) -> Iterator[str]:
    if models := [model for model in results.models if model.has("sample_weight")]:
        sizes = either(model.first.analyses["erasure"].settings["sample"] * (model.task.folds or 1) for model in models)
        yield (
            f"Erasure {ERASER} removed the top 1, 5, 10, 20 and 50% of units, in a sample of at most {sizes} test "
            "examples a label, drawn alike from each predicted class and weighted back to the test set."
        )
        yield from filter(None, dict.fromkeys(FORMS[model.task.form].removal for model in models))


def _of_methods(results: SweepResults, board: pd.DataFrame) -> Iterator[str]:
    for name, rows in board.groupby("task", sort=False):
        labels, tested = results.manifest.tasks[name].labels, list(rows["label"].unique())
        if len(tested) < len(labels):
            yield (
                f"For {name}, that and the verdicts that rest on it covered {len(tested)} of the {len(labels)} labels "
                f"({listed(tested)}), and no other."
            )
        elif len(tested) > 1:
            yield f"For {name}, it covered all {len(tested)} labels."
    present = set(board["method"])
    built_in = [name for name in METHODS if name in present and name != CONTROL]
    methods = [f"{method_name(name)} {METHODS[name].reference or ''}".strip() for name in built_in]
    methods += [f"the supplied explanation {name}" for name in sorted(present - METHODS.keys())]
    yield (
        f"The explanation methods, where a model allowed them, were {listed(methods)}, with a random ranking as a "
        "control."
    )
    if "integrated" in present:
        yield f"Integrated gradients took {counted(results.manifest.space['audit']['integration_steps'], 'step')}."


def _of_calibration(results: SweepResults, board: pd.DataFrame) -> str:
    fitted = {False: "on validation data", True: "by cross-fitting on the test patients"}
    how = listed([fitted[is_crossed] for is_crossed in sorted(set(board["cross_fitted"]))], "or")
    sentence = (
        f"For these tests, log odds were calibrated {how} with the classes weighted equally, and the predicted class "
        "was the side of 0.5 that they gave"
    )
    if thresholds := [
        f"{task.threshold:g} for {task.name}" for task in results.manifest.tasks.values() if task.threshold
    ]:
        sentence += f", except where a threshold was set on the model's own probability ({listed(thresholds)})"
    return f"{sentence}."


def _of_further_training(results: SweepResults) -> Iterator[str]:
    if len(done := results.challenges[results.challenges["status"] == "done"]):
        kinds = {"adversary": "trained adversaries", "diagnostic": "diagnostic MLPs"}
        tests = listed([kinds[test] for test in done["test"].unique()])
        yield f"We tested {counted(done['target_id'].nunique(), 'model')} with {tests} {WIEGREFFE}."
    if len(planted := results.shortcuts.query("status == 'done'")):
        rules = listed([_RULES.get(kind, kind) for kind in planted["kind"].unique()], "or")
        yield (
            f"We also trained models in which {rules} decided the label of "
            f"{results.manifest.space['shortcuts']['share']:.0%} of training examples, beside decoys, and scored each "
            f"method by how often it ranked those words first {SHORTCUTS}."
        )
    if len(areas := results.retrain):
        yield (
            f"Methods were scored by recursive remove and retrain in {areas['steps'].iloc[0]} steps, ranking units by "
            f"the size of their scores, against a random ranking {RETRAINING}."
        )
    if results.has_folds and len(done) + len(planted) + len(areas):
        yield "Under cross-validation, the tests that train further models used the first fold alone."


def _of_verdicts(results: SweepResults) -> Iterator[str]:
    if by_earlier_rule(results.verdicts).any():
        yield "The verdicts, and their intervals, follow raysweep's earlier rule, which has since been changed."
    if len(asked := results.verdicts[results.verdicts["answer"] != NOT_ASKED]):
        margins = listed([f"{row.question} {row.margin:g}" for row in asked.drop_duplicates("question").itertuples()])
        yield (
            f"We asked {counted(len(asked), 'question')} about highlights, with no correction for their number, and "
            f"answered one only if its interval lay wholly to one side of its margin ({margins})."
        )
