"""Which exhibits go on which page of a report."""

from raysweep.errors import InputError
from raysweep.findings import Audience
from raysweep.report.browser import Browser
from raysweep.report.exhibits.base import Picture, Table
from raysweep.report.exhibits.cohorts import cohort_tables, reading_tables
from raysweep.report.exhibits.comparisons import class_tables, comparisons
from raysweep.report.exhibits.external import external_tables
from raysweep.report.exhibits.leanings import leaning_tables
from raysweep.report.exhibits.notes_figures import notes_figures
from raysweep.report.exhibits.notes_tables import attention_tables, erasure_tables, score_tables
from raysweep.report.exhibits.retraining import challenge_exhibits, retraining_exhibits
from raysweep.report.exhibits.temporal import temporal_exhibits
from raysweep.report.exhibits.temporal_checks import patient_figures
from raysweep.report.exhibits.training import learning_curves, search_exhibits
from raysweep.report.exhibits.verdicts import (
    changed_margins,
    coverage_tables,
    leaderboard_tables,
    subgroup_tables,
    verdict_tables,
)
from raysweep.report.first_screen import Panel, panels
from raysweep.report.paper.methods import methods_of
from raysweep.report.paper.tripod import tripod_table
from raysweep.report.privacy import SmallClasses, without_small_counts
from raysweep.report.site import REPORT, Page, Site, unused_folder, write_report
from raysweep.results.names import without_code_marks
from raysweep.results.stored import SweepResults
from raysweep.store.files import ArrowFiles


def build_report(out: str, sweep_id: str | None, *, show_text: bool = False, aggregate: bool = False) -> Site:
    if show_text and aggregate:
        raise InputError("--show-text and --aggregate cannot go together: one shows notes, and the other hides them.")
    results = SweepResults.open(out, sweep_id)
    small = SmallClasses.of(results) if aggregate else None
    if small:  # these tests rest on one fold's patients, and their rows do not say so
        folds = {task.name for task in results.manifest.derived.values() if task.fold is not None}
        results = results.without_further_tests(folds.intersection(task for task, _ in small.labels))
    browser = Browser(results, show_text=show_text)
    if not aggregate:
        browser.fill()
    first_screen = list(panels(results, browser, small or SmallClasses()))
    pages = _pages(results, first_screen, browser, small, show_text)
    methods = methods_of(results, audience := Audience.AGGREGATE if aggregate else Audience.REPORT)
    checklist = tripod_table(results, methods, [exhibit for page in pages for exhibit in page.exhibits])
    warnings = [*changed_margins(results), *results.warnings]
    files = ArrowFiles(out)
    site = Site(
        results=results,
        panels=first_screen,
        warnings=[without_code_marks(warning.told(audience)) for warning in warnings],
        pages=[*pages, Page("methods", "What goes in a paper?", [checklist])],
        browser=browser,
        methods=methods,
        show_text=show_text,
        aggregate=aggregate,
        folder=unused_folder(files) if aggregate else REPORT,
    )
    write_report(files, site.folder, site.files())
    return site


def _pages(
    results: SweepResults, first_screen: list[Panel], browser: Browser, small: SmallClasses | None, show_text: bool
) -> list[Page]:
    # A vector drawing holds every digit of what it plots, so tasks with a small class are left out of the figures.
    aggregate, drawn = small is not None, results.without(small.test if small else ())
    figures = sorted([*notes_figures(drawn, aggregate), *browser.figures], key=lambda figure: figure.after)
    contents: dict[tuple[str, str], list[Table | Picture]] = {
        ("leaderboard", "Which highlights pass?"): [
            *(panel.plot for panel in first_screen if panel.plot),
            *leaderboard_tables(results),
            *subgroup_tables(results),
            *coverage_tables(results),
            *retraining_exhibits(results, small.labels if small else ()),
            *reading_tables(results),
        ],
        ("verdicts", "Can attention be trusted?"): [*verdict_tables(results)],
        ("patients", "How does one patient look?"): [] if aggregate else [*patient_figures(results)],
        ("comparisons", "How well does it predict?"): [
            *score_tables(results),
            *comparisons(results, drawn, aggregate),
            *class_tables(results),
        ],
        ("leanings", "What does it lean on?"): [] if aggregate else [*leaning_tables(results, show_text=show_text)],
        ("external", "Does it hold elsewhere?"): [*external_tables(results)],
        ("attention", "Would other attention do?"): [
            *attention_tables(results),
            *figures,
            *challenge_exhibits(results),
        ],
        ("deletion", "What does deleting change?"): [*erasure_tables(results)],
        ("embeddings", "Can the embedding be explained?"): [*temporal_exhibits(results)],
        ("training", "Who was studied, and how?"): [
            *cohort_tables(results),
            *learning_curves(results.without(small.validation if small else ())),
            *search_exhibits(results),
        ],
    }

    def finished(exhibit: Table | Picture) -> Table | Picture:
        return without_small_counts(exhibit, small) if small and isinstance(exhibit, Table) else exhibit

    return [
        Page(name, title, [*map(finished, exhibits)])
        for (name, title), exhibits in contents.items()
        if exhibits or (name == "patients" and browser.files)
    ]
