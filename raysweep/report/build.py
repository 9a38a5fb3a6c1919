"""Which exhibits go in which section, and which sections on which page."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from raysweep.errors import InputError
from raysweep.findings import Audience
from raysweep.report.answers import Answers
from raysweep.report.exhibits import cohorts, comparisons, notes_tables, retraining, temporal_checks, training, verdicts
from raysweep.report.exhibits.base import Picture, Table
from raysweep.report.exhibits.external import external_tables
from raysweep.report.exhibits.leanings import leaning_tables
from raysweep.report.exhibits.notes_figures import notes_figures
from raysweep.report.exhibits.temporal import temporal_exhibits
from raysweep.report.first_screen import FirstScreen
from raysweep.report.folder import Folder
from raysweep.report.paper.methods import methods_of
from raysweep.report.paper.tripod import tripod_table
from raysweep.report.privacy import SmallClasses, without_small_counts
from raysweep.report.site import Section, Site
from raysweep.report.viewer import Viewer
from raysweep.results.deciding import decisions
from raysweep.results.decision import Decision
from raysweep.results.names import without_code_marks
from raysweep.results.statements import NOT_TRUTH
from raysweep.results.stored import SweepResults

_BY_SIZE = (
    "This ranks by size and pools the predicted classes, so it cannot tell what speaks for a prediction from what "
    "speaks against it. The leaderboard ranks by sign and judges each class apart. Where they differ, go by that."
)
_CLASSES = "Two counts, as in 90 / 10, are of examples without the outcome and with it."
_EMBEDDED = "The black line is one number of the summary, and the points are the measurements that best explain it."


class _Planned(NamedTuple):
    name: str
    title: str
    answer: Callable[[Answers], str]
    exhibits: Iterable[Table | Picture]
    note: str = ""


def build_report(
    out: str, sweep_id: str | None, *, show_text: bool = False, aggregate: bool = False, to: str | None = None
) -> Site:
    if show_text and aggregate:
        raise InputError("--show-text and --aggregate cannot go together: one shows notes, and the other hides them.")
    results, audience = SweepResults.open(out, sweep_id), Audience.AGGREGATE if aggregate else Audience.REPORT
    folder, small = (
        Folder.chosen(out, to, is_shared=aggregate),
        SmallClasses.of(results) if aggregate else SmallClasses(),
    )
    # These tests rest on one fold's patients, and their rows do not say so.
    folds = {task.name for task in results.manifest.derived.values() if task.fold is not None}
    results = results.without_further_tests(folds.intersection(task for task, _ in small.labels))
    decided, viewer = decisions(results, results.checkpoints, small.labels), Viewer(results, show_text)
    if not aggregate:
        viewer.fill(decided)

    def finished(exhibit: Table | Picture) -> Table | Picture:
        return without_small_counts(exhibit, small) if aggregate and isinstance(exhibit, Table) else exhibit

    planned = _planned(results, decided, viewer, small, aggregate)
    exhibits = {section.name: [*map(finished, section.exhibits)] for page in planned.values() for section in page}
    tables = {one.name: one.frame for own in exhibits.values() for one in own if isinstance(one, Table)}
    panels = FirstScreen(results, tables, small, audience).panels(decided)
    answers, methods = Answers(results, tables, panels), methods_of(results, audience)
    site = Site(
        results=results,
        panels=panels,
        warnings=[
            without_code_marks(one.told(audience)) for one in (*verdicts.changed_margins(results), *results.warnings)
        ],
        sections={
            page: [
                Section(one.name, one.title, one.answer(answers), one.note, exhibits[one.name])
                for one in own
                if exhibits[one.name]
            ]
            for page, own in planned.items()
        },
        viewer=viewer,
        methods=methods,
        checklist=tripod_table(results, methods, [one for own in exhibits.values() for one in own]),
        aggregate=aggregate,
        folder=folder,
    )
    folder.write(site.files())
    return site


def _planned(
    results: SweepResults, decided: Sequence[Decision], viewer: Viewer, small: SmallClasses, aggregate: bool
) -> Mapping[str, list[_Planned]]:
    # A vector drawing holds every digit of what it plots, so tasks with a small class are left out of the figures.
    drawn, of = results.without(small.test), Answers
    passing: list[Table | Picture] = [*verdicts.share_plots(results, decided), *verdicts.leaderboard_tables(results)]
    figures = sorted([*notes_figures(drawn, aggregate), *viewer.figures], key=lambda figure: figure.after)
    replaced: list[Table | Picture] = [*notes_tables.counterfactual_tables(results), *figures]
    curves = *training.learning_curves(results.without(small.validation)), *training.search_exhibits(results)
    terms = () if aggregate else leaning_tables(results, show_text=viewer.show_text)
    embedded = () if aggregate else temporal_checks.patient_figures(results)
    return {
        "patients": [_Planned("embedded", "How does an embedding follow a patient?", lambda _: _EMBEDDED, embedded)],
        "evidence": [
            _Planned("passing", "Which highlights pass?", of.passing, passing),
            _Planned(
                "traced",
                "What did each statement draw on?",
                of.statements,
                verdicts.statement_tables(results),
                NOT_TRUTH,
            ),
            _Planned("attention", "Can attention be trusted?", of.attention, verdicts.verdict_tables(results)),
            _Planned(
                "levels", "Does the advice hold in each subgroup?", of.subgroups, verdicts.subgroup_tables(results)
            ),
            _Planned("checked", "Who gets checked evidence?", of.evidence, verdicts.coverage_tables(results)),
            _Planned("elsewhere", "Does it hold elsewhere?", of.elsewhere, external_tables(results)),
            _Planned(
                "retraining",
                "Do tests by retraining agree?",
                of.retraining,
                retraining.retraining_exhibits(results, small.labels),
            ),
            _Planned("unread", "How much did the model read?", of.reading, cohorts.reading_tables(results)),
            _Planned("terms", "What does it lean on?", of.leanings, terms),
        ],
        "papers": [
            _Planned(
                "gradients", "Does attention agree with gradients?", of.gradients, notes_tables.gradient_tables(results)
            ),
            _Planned("replaced", "Would other attention do?", of.counterfactuals, replaced),
            _Planned(
                "challenges",
                "Would training give other attention?",
                of.challenges,
                retraining.challenge_exhibits(results),
            ),
            _Planned(
                "deleting", "What does deleting change?", of.erasure, notes_tables.erasure_tables(results), _BY_SIZE
            ),
            _Planned("embedding", "What does an explainable embedding cost?", of.embedding, temporal_exhibits(results)),
            _Planned(
                "prior",
                "Are the clinical groups better than any?",
                of.prior,
                temporal_checks.prior_test_tables(results),
            ),
        ],
        "study": [
            _Planned("cohort", "Who was studied?", of.cohort, cohorts.cohort_tables(results), _CLASSES),
            _Planned("prediction", "How well does it predict?", of.prediction, comparisons.score_tables(results)),
            _Planned(
                "risks",
                "Are its risks calibrated?",
                of.calibration,
                comparisons.calibration_exhibits(results, drawn, aggregate),
            ),
            _Planned(
                "fairness", "Does it predict as well for everyone?", of.fairness, comparisons.subgroup_tables(results)
            ),
            _Planned("by-class", "Which classes does it confuse?", of.classes, comparisons.class_tables(results)),
            _Planned("training", "How did training go?", of.training, curves),
        ],
    }
