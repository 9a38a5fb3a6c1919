"""What the report command prints."""

from dataclasses import replace

from raysweep._cli.advice import show_advice
from raysweep._cli.terminal import say, show_table, warn
from raysweep.report.exhibits.base import Table
from raysweep.report.exhibits.verdicts import of_best_models
from raysweep.report.site import Site
from raysweep.report.small_counts import HIDDEN
from raysweep.results.frames import later_warnings
from raysweep.store.files import ArrowFiles

_PRINTED = ("table1_gradients", "table2_scores", "reading", "temporal_table1", "search_fronts", "verdict_overview")


def show_report(site: Site, out: str) -> None:
    tables = _tables(site)
    evidence = of_best_models(site.results, tables["verdicts"]) if "verdicts" in tables else None
    for printed in filter(None, (*map(tables.get, _PRINTED), evidence)):
        show_table(printed.heading, list(printed.shown), printed.cells())
    if "recommendations" in tables:
        show_advice(tables["recommendations"].frame.replace({"patients": {HIDDEN: 0}}))
    _show_cards(site)
    for warning in site.warnings:
        warn(warning)
    if site.show_text:
        warn("This report holds patients' notes word for word. Treat it as you treat the data.")
    say(f"Report: {ArrowFiles(out).location}/report/index.html")


def show_check(site: Site, out: str, space: str) -> None:
    """Of one model. With several labels, the leaderboards are left to the report."""
    tables, results = _tables(site), site.results
    evidence = of_best_models(results, tables["verdicts"]) if "verdicts" in tables else None
    board = tables.get("leaderboard") if results.leaderboard["label"].nunique() == 1 else None
    for printed in filter(None, (tables.get("table2_scores"), tables.get("reading"), evidence, board)):
        kept = {name: cell for name, cell in printed.shown.items() if name not in ("Task", "Model", "Seed", "Seconds")}
        show_table(printed.heading, list(kept), replace(printed, shown=kept).cells())
    show_advice(results.recommendations)
    _show_cards(site)
    for warning in later_warnings(results):
        warn(warning)
    say(f"Space: {space}\nReport: {ArrowFiles(out).location}/report/index.html")


def _tables(site: Site) -> dict[str, Table]:
    return {exhibit.name: exhibit for page in site.pages for exhibit in page.exhibits if isinstance(exhibit, Table)}


def _show_cards(site: Site) -> None:
    for card in (card for card in site.cards if card.answers or card.advice):
        say(f"{card.task}{' (synthetic)' * card.synthetic}: {' '.join([card.sentences, *card.advice])}\n")
