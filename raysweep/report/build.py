"""Writing a report's folder."""

from raysweep.errors import InputError
from raysweep.report.exhibits.base import Picture, Table, of_one_fold
from raysweep.report.exhibits.challenges import challenge_exhibits
from raysweep.report.exhibits.classes import class_tables
from raysweep.report.exhibits.cohorts import cohort_tables
from raysweep.report.exhibits.comparisons import comparisons
from raysweep.report.exhibits.erasure import erasure_tables
from raysweep.report.exhibits.explanations import explanation_tables
from raysweep.report.exhibits.external import external_tables
from raysweep.report.exhibits.leaderboard import leaderboard_tables
from raysweep.report.exhibits.leanings import leaning_tables
from raysweep.report.exhibits.learning_curves import learning_curves
from raysweep.report.exhibits.notes_figures import notes_figures
from raysweep.report.exhibits.notes_tables import notes_tables
from raysweep.report.exhibits.patient_figures import patient_figures
from raysweep.report.exhibits.reading import reading_tables
from raysweep.report.exhibits.retraining import retraining_exhibits
from raysweep.report.exhibits.searches import search_exhibits
from raysweep.report.exhibits.temporal import temporal_exhibits
from raysweep.report.exhibits.verdicts import changed_margins, verdict_tables
from raysweep.report.folder import write_report
from raysweep.report.pages.browser import Browser, build_browser
from raysweep.report.pages.first_screen import cards
from raysweep.report.pages.methods import methods_paragraph
from raysweep.report.site import Page, Site
from raysweep.report.small_counts import SmallClasses, in_a_message, in_a_warning, without_small_counts
from raysweep.results.stored import SweepResults
from raysweep.store.files import ArrowFiles


def build_report(out: str, sweep_id: str | None, *, show_text: bool = False, aggregate: bool = False) -> Site:
    if show_text and aggregate:
        raise InputError("--show-text and --aggregate cannot go together: one shows notes, and the other hides them.")
    results = SweepResults.open(out, sweep_id)
    browser = Browser() if aggregate else build_browser(results, show_text=show_text)
    small = SmallClasses.of(results) if aggregate else None
    if small:  # these tests rest on one fold's patients, and their rows do not say so
        folds = {task.name for task in results.manifest.derived.values() if task.fold is not None}
        results = results.without_further_tests(folds.intersection(task for task, _ in small.labels))
    site = Site(
        results=results,
        cards=list(cards(results, small.test if small else ())),
        warnings=[*changed_margins(results), *map(in_a_warning if small else str, results.warnings)],
        pages=_pages(results, browser, small, show_text),
        browser=browser,
        methods=(in_a_message if aggregate else str)(methods_paragraph(results)),
        show_text=show_text,
        aggregate=aggregate,
    )
    write_report(ArrowFiles(out), site.files())
    return site


def _pages(results: SweepResults, browser: Browser, small: SmallClasses | None, show_text: bool) -> list[Page]:
    # A vector drawing holds every digit of what it plots, so tasks with a small class are left out of the figures.
    aggregate, drawn = small is not None, results.without(small.test if small else ())
    figures = sorted([*notes_figures(drawn, aggregate), *browser.figures], key=lambda figure: figure.name[:7])
    contents: dict[tuple[str, str], list[Table | Picture]] = {
        ("leaderboard", "What to show"): [
            *leaderboard_tables(results),
            *of_one_fold(retraining_exhibits(results, small.labels if small else ()), results.manifest.tasks.values()),
            *reading_tables(results),
        ],
        ("leanings", "What it leans on"): [] if aggregate else [*leaning_tables(results, show_text=show_text)],
        ("external", "Other hospitals"): [*external_tables(results)],
        ("verdicts", "Verdicts"): [*verdict_tables(results)],
        ("attention", "Attention"): [*notes_tables(results), *figures],
        ("later", "Later tests"): [
            *erasure_tables(results),
            *explanation_tables(results),
            *challenge_exhibits(results),
        ],
        ("comparisons", "Comparisons"): [*comparisons(results, drawn, aggregate), *class_tables(results)],
        ("embeddings", "Embeddings"): [*temporal_exhibits(results)],
        ("patients", "Patients"): [] if aggregate else [*patient_figures(results)],
        ("training", "Cohorts and training"): [
            *cohort_tables(results),
            *learning_curves(results.without(small.validation if small else ())),
            *search_exhibits(results),
        ],
    }
    return [
        Page(name, title, [without_small_counts(e, small) if small and isinstance(e, Table) else e for e in exhibits])
        for (name, title), exhibits in contents.items()
        if exhibits or (name == "patients" and browser.files)
    ]
