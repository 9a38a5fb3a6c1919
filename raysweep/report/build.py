"""Writing a report's folder."""

from raysweep.errors import InputError
from raysweep.report.exhibits.base import Picture, Table
from raysweep.report.exhibits.challenges import challenge_exhibits
from raysweep.report.exhibits.cohorts import cohort_tables
from raysweep.report.exhibits.comparisons import comparisons
from raysweep.report.exhibits.erasure import erasure_tables
from raysweep.report.exhibits.explanations import explanation_tables
from raysweep.report.exhibits.leaderboard import leaderboard_tables
from raysweep.report.exhibits.learning_curves import learning_curves
from raysweep.report.exhibits.notes_figures import notes_figures
from raysweep.report.exhibits.notes_tables import notes_tables
from raysweep.report.exhibits.patient_figures import patient_figures
from raysweep.report.exhibits.searches import search_exhibits
from raysweep.report.exhibits.temporal import temporal_exhibits
from raysweep.report.exhibits.verdicts import changed_margins, verdict_tables
from raysweep.report.pages.browser import Browser, build_browser
from raysweep.report.pages.first_screen import cards
from raysweep.report.pages.methods import methods_paragraph
from raysweep.report.site import Page, Site
from raysweep.report.small_counts import in_a_message, without_small_counts
from raysweep.results.stored import SweepResults


def build_report(out: str, sweep_id: str | None, *, show_text: bool = False, aggregate: bool = False) -> Site:
    if show_text and aggregate:
        raise InputError("--show-text and --aggregate cannot go together: one shows notes, and the other hides them.")
    results = SweepResults.open(out, sweep_id)
    browser = Browser() if aggregate else build_browser(results, show_text=show_text)
    censor = in_a_message if aggregate else str
    site = Site(
        results=results,
        cards=list(cards(results)),
        warnings=[*changed_margins(results), *map(censor, results.warnings)],
        pages=_pages(results, browser, aggregate),
        browser=browser,
        methods=censor(methods_paragraph(results)),
        show_text=show_text,
        aggregate=aggregate,
    )
    content = site.files()
    results.store.files.remove("report")
    for name, written in content.items():
        results.store.files.write(f"report/{name}", written)

    return site


def _pages(results: SweepResults, browser: Browser, aggregate: bool) -> list[Page]:
    figures = sorted([*notes_figures(results, aggregate), *browser.figures], key=lambda figure: figure.name[:7])
    contents: dict[tuple[str, str], list[Table | Picture]] = {
        ("leaderboard", "What to show"): [*leaderboard_tables(results)],
        ("verdicts", "Verdicts"): [*verdict_tables(results, aggregate)],
        ("attention", "Attention"): [*notes_tables(results), *figures],
        ("later", "Later tests"): [
            *erasure_tables(results),
            *explanation_tables(results),
            *challenge_exhibits(results),
        ],
        ("comparisons", "Comparisons"): [*comparisons(results)],
        ("embeddings", "Embeddings"): [*temporal_exhibits(results)],
        ("patients", "Patients"): [] if aggregate else [*patient_figures(results)],
        ("training", "Cohorts and training"): [
            *cohort_tables(results),
            *learning_curves(results),
            *search_exhibits(results),
        ],
    }
    return [
        Page(name, title, [without_small_counts(e) if aggregate and isinstance(e, Table) else e for e in exhibits])
        for (name, title), exhibits in contents.items()
        if exhibits or (name == "patients" and browser.models)
    ]
