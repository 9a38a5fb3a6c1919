"""What the report command prints."""

from raysweep._cli.advice import show_advice
from raysweep._cli.terminal import say, show_table, warn
from raysweep.report.exhibits.base import Table
from raysweep.report.exhibits.verdicts import of_best_models
from raysweep.report.site import Site
from raysweep.report.small_counts import HIDDEN
from raysweep.store.files import ArrowFiles

_PRINTED = ("table1_gradients", "table2_scores", "temporal_table1", "search_fronts", "verdict_overview")


def show_report(site: Site, out: str) -> None:
    tables = {exhibit.name: exhibit for page in site.pages for exhibit in page.exhibits if isinstance(exhibit, Table)}
    evidence = of_best_models(site.results, tables["verdicts"]) if "verdicts" in tables else None
    for printed in filter(None, (*map(tables.get, _PRINTED), evidence)):
        show_table(printed.heading, list(printed.shown), printed.cells())
    if "recommendations" in tables:
        show_advice(tables["recommendations"].frame.replace({"patients": {HIDDEN: 0}}))
    for card in (card for card in site.cards if card.answers or card.advice):
        say(f"{card.task}{' (synthetic)' * card.synthetic}: {' '.join([card.sentences, *card.advice])}\n")
    for warning in site.warnings:
        warn(warning)
    if site.show_text:
        warn("This report holds patients' notes word for word. Treat it as you treat the data.")
    say(f"Report: {ArrowFiles(out).location}/report/index.html")
