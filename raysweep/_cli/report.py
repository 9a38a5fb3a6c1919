"""What the report command prints. `check` prints its decisions too."""

from collections.abc import Iterable
from dataclasses import replace

from raysweep._cli.terminal import say, say_wrapped, show_headline, show_table, warn_wrapped
from raysweep._util.wording import marked
from raysweep.report.exhibits.base import SYNTHETIC, Table
from raysweep.report.exhibits.verdicts import of_best_models
from raysweep.report.first_screen import Panel
from raysweep.report.site import Site
from raysweep.results.decision import meanings
from raysweep.results.frames import later_warnings
from raysweep.store.files import ArrowFiles
from raysweep.verdict.terms import NOT_ASKED

# The papers' own tables, and the columns that a terminal has no room for.
_PRINTED = {
    "table1_gradients": ("Documents × seeds", "Interval", "Through attention", "Undefined"),
    "table2_scores": ("Seeds",),
    "temporal_table1": ("Folds", "R², measured", "Description length", "Leading variables"),
    "search_fronts": (),
    "reading": (),
}


def show_report(site: Site, out: str) -> None:
    """The decisions come last, where a terminal leaves them in view."""
    tables = _tables(site)
    for name, unprinted in _PRINTED.items():
        if name in tables:
            _show_by_task(tables[name], unprinted)
    _show_panels(site.panels)
    verbatim = "This report holds patients' notes word for word. Treat it as you treat the data."
    _end([*site.warnings, verbatim] if site.show_text else site.warnings, out, site)


def show_check(site: Site, out: str, space: str) -> None:
    tables = _tables(site)
    evidence = of_best_models(site.results, tables["verdicts"]) if "verdicts" in tables else None
    for printed in filter(None, (tables.get("reading"), evidence)):
        _show_by_task(printed, ("Margin",))
    unasked = site.results.verdicts.loc[lambda rows: rows["answer"] == NOT_ASKED, "question"].unique()
    if evidence and len(unasked := [name for name in unasked if name not in set(evidence.frame["question"])]):
        say_wrapped(f"Not asked of this model: {', '.join(unasked)}. The report says why.")
    _show_panels(site.panels)
    say(f"Space: {space}")
    _end(later_warnings(site.results), out, site)


def _tables(site: Site) -> dict[str, Table]:
    return {exhibit.name: exhibit for page in site.pages for exhibit in page.exhibits if isinstance(exhibit, Table)}


def _show_by_task(table: Table, unprinted: Iterable[str]) -> None:
    shown = {name: cell for name, cell in table.shown.items() if name not in ("Task", *unprinted)}
    for (task, synthetic), rows in table.frame.groupby(["task", "synthetic"], sort=False):
        title = f"{table.title}: {task} ({SYNTHETIC})" if synthetic else f"{table.title}: {task}"
        title = f"{title}. {table.after}" if table.after else title
        show_table(title, list(shown), replace(table, frame=rows, shown=shown).cells)


def _show_panels(panels: Iterable[Panel]) -> None:
    for panel in panels:
        task = marked(panel.task, panel.synthetic)
        show_headline(task, panel.model, panel.headline, panel.reason, panel.cautions, panel.evidence)
        for sentence in (*meanings(panel.choices), *(score.text for score in panel.scores), *panel.details):
            say_wrapped(sentence, is_item=True)
        if panel.others:
            say(" The other models:")
        for sentence in panel.others:
            say_wrapped(sentence, is_item=True)
        if panel.plot:
            rows = [share.in_words() for share in panel.shares]
            show_table(panel.plot.title, ["Method", "Share of the best deletion", "The test"], rows)
    say("")


def _end(warnings: Iterable[str], out: str, site: Site) -> None:
    for warning in warnings:
        warn_wrapped(warning)
    if site.aggregate:
        say_wrapped(f"Share only the folder {site.folder}, which holds nothing else.")
    say(f"Report: {ArrowFiles(out).location}/{site.folder}/index.html")
