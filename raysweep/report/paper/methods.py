"""A paper's methods: the sentences on the audits, the works that are cited, and the document that gathers it all."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysweep import literature
from raysweep.audit.methods import METHODS, method_name
from raysweep.errors import counted, listed
from raysweep.findings import Audience, Finding
from raysweep.literature import ERASER, JAIN, NORMALISED_DROP, RETRAINING, SHORTCUTS, WIEGREFFE, Reference
from raysweep.models.hourly import SERIES_ENCODERS
from raysweep.report.exhibits.base import Picture, Table
from raysweep.report.paper.latex import escaped, figure_latex, table_latex
from raysweep.report.paper.of_models import either, of_data, of_embeddings, of_models, of_statements
from raysweep.results.models import Model
from raysweep.results.recommendations import by_earlier_rule
from raysweep.results.stored import SweepResults
from raysweep.units import FORMS
from raysweep.units.base import Statements
from raysweep.verdict.terms import CONTROL, NOT_ASKED

# By a column that shows that it ran: its analysis, and its wording.
_PUBLISHED = {
    "gradient_tau": ("gradient", "Kendall's τ with gradient × input"),
    "permutation_delta": ("permutation", "{permutations} permutations"),
    "logodds_jsd": ("logodds", "substitution of the regression's log odds"),
    "search_jsd": ("search", "an adversary found by {search_steps} steps of gradient search"),
}
_OUR_OWN = {
    "adversary_jsd": ("adversary", "an adversary solved for within {epsilon:g} of the output"),
    "tight_jsd": ("tight", "a tightened bound on that adversary"),
    "capped_jsd": ("capped", "an adversary capped at the model's largest weight"),
}
_SHARES = (
    "Each method was scored by the fall in {fall} on deleting its top units, and "
    "on replacing them by another patient's, as a share of the way from a random ranking to the largest fall that any "
    "method or search found {work}. The method to show was the cheapest whose share was clearly over {margin:g} and "
    "not clearly below the best. It was chosen on the same patients."
)
_LOOKS = (
    "Shares were tested for each checkpoint after 20, 40, 80 and so on patients a predicted class, in an order fixed "
    "beforehand, until the advice was known{further}. Intervals were Fieller's, "
    "with one made-up patient, at a one-sided α of 0.005 before the last look and 0.025 at it. A pass needed both "
    "kinds of removal, with α divided among the methods, and a failure either."
)
_EVIDENCE = (
    "For a sample of flagged patients, a small set of units was sought by deletion, and checked on that patient by "
    "replacement, a sham and a transplant."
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
        for source in (of_data, of_models, of_statements, _of_audits, of_embeddings)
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
        falls = ["a statement's log probability"] if set(board["task"]) & results.manifest.generated.keys() else []
        if len(of_labels := board[board["task"].isin(results.manifest.tasks)]):
            falls.insert(0, "the predicted class's calibrated probability")
            yield "output", _of_calibration(results, of_labels)
        margin = results.manifest.space["margins"]["faithful"]
        yield "audit", _SHARES.format(fall=listed(falls, "or"), work=NORMALISED_DROP, margin=margin)
        looks = [
            card.analyses["drops"]
            for card in results.manifest.cards
            if card.trial_id in set(board["trial_id"]) and "drops" in card.analyses
        ]
        splits = (results.store.table("drops", one.closing_part, "rows", ["split"])["split"].unique() for one in looks)
        is_further = any("validation" in own.to_pylist() for own in splits)
        if looks or len(of_labels) < len(board):
            yield "audit", _LOOKS.format(further=": test patients first, and then validation's" if is_further else "")
    if len(results.evidence):
        yield "audit", _EVIDENCE
    yield from (("audit", sentence) for sentence in (*_of_further_training(results), *_of_verdicts(results)))


def _settings_of(models: list[Model], analysis: str, key: str) -> str:
    return either(
        model.first.analyses[analysis].settings[key] * (model.task.folds or 1 if key == "sample" else 1)
        for model in models
    )


def _of_attention(results: SweepResults) -> Iterator[str]:
    networks = [model for model in results.models if not model.first.is_reference]

    def ran(analyses: Mapping[str, tuple[str, str]]) -> list[str]:
        wordings = (
            wording.format(**model.first.analyses[name].settings)
            for column, (name, wording) in analyses.items()
            for model in networks
            if model.has(column) and name in model.first.analyses
        )
        return list(dict.fromkeys(wordings))

    if published := ran(_PUBLISHED):
        yield f"On the test set, attention was audited by {listed(published)} {JAIN}."
    if own := ran(_OUR_OWN):
        yield f"Attention was set against {listed(own)}, as raysweep defines them."
    if (published or own) and any(model.first.per_label for model in networks):
        yield "Each label's own attention was taken apart."
    if sampled := [model for model in networks if model.samples_gradients]:
        names = listed(list(dict.fromkeys(model.name for model in sampled)))
        size = _settings_of(sampled, "gradient", "sample")
        yield f"Gradients of {names} were taken on at most {size} examples a label."


def _of_erasure(results: SweepResults) -> Iterator[str]:
    # A model whose calls are counted is spared these measures.
    if models := [model for model in results.models if np.isfinite(model.column("random_erasure")).any()]:
        yield (
            f"Erasure {ERASER} removed the top 1, 5, 10, 20 and 50% of units, in a sample of at most "
            f"{_settings_of(models, 'erasure', 'sample')} test examples a label, drawn alike from each predicted class "
            "and weighted back to the test set."
        )
    audited = [model for model in results.models if "erasure" in model.first.analyses]
    yield from filter(None, dict.fromkeys(FORMS[model.task.form].removal for model in audited))


def _of_methods(results: SweepResults, board: pd.DataFrame) -> Iterator[str]:
    for name, rows in board.groupby("task", sort=False):
        labels, tested = results.manifest.task(name).labels, list(rows["label"].unique())
        if len(tested) < len(labels):
            yield (
                f"For {name}, the test of explanations and the verdicts that rest on it covered {len(tested)} of the "
                f"{len(labels)} labels ({listed(tested)}), and no other."
            )
        elif len(tested) > 1:
            yield f"For {name}, the test of explanations covered all {len(tested)} labels."
        leading = rows[rows["trial_id"].isin([card.trial_id for card in results.checkpoints.get(name, [])[:1]])]
        for predicted, own in leading[~leading["judged"].astype(bool)].groupby("predicted")["label"]:
            which = f" for {listed(list(own.unique()))}" if len(labels) > 1 else ""
            yield (
                f"For the leading model of {name}, those predicted {predicted}{which} were not judged, as the best "
                "removal changed their prediction under half as much as in the other class. A method that passed for "
                "them too was advised for them."
            )
    present = set(board["method"])
    built_in = [name for name in METHODS if name in present and name != CONTROL]
    methods = [f"{method_name(name)} {METHODS[name].reference or ''}".strip() for name in built_in]
    methods += [f"the supplied explanation {name}" for name in sorted(present - METHODS.keys())]
    yield (
        f"The explanation methods, where a model allowed them, were {listed(methods)}, with a random ranking as a "
        "control."
    )
    if "integrated" in present and (audited := [one for one in results.models if "erasure" in one.first.analyses]):
        yield f"Integrated gradients took {_settings_of(audited, 'erasure', 'integration_steps')} steps."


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
