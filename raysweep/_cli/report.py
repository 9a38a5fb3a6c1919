"""What the report command prints. `check` prints its decisions too."""

from collections.abc import Iterable
from dataclasses import replace

from raysweep._cli.terminal import say, say_wrapped, show_headline, show_table, warn_wrapped
from raysweep._util.wording import marked
from raysweep.models.capabilities import Capability
from raysweep.report.exhibits.base import SYNTHETIC, Table
from raysweep.report.first_screen import Panel
from raysweep.report.site import Site
from raysweep.results.decision import meanings
from raysweep.results.frames import later_warnings
from raysweep.results.stored import SweepResults
from raysweep.verdict.terms import NOT_ASKED, UNASKED

# The papers' own tables, and the columns that a terminal has no room for.
_PRINTED = {
    "table1_gradients": ("Examples × seeds", "Interval", "Through attention", "Undefined"),
    "table2_scores": ("Seeds",),
    "temporal_table1": ("Folds", "R², measured", "Description length", "Leading variables"),
    "search_fronts": (),
    "reading": (),
}


def show_report(site: Site) -> None:
    """The decisions come last, where a terminal leaves them in view."""
    tables = _tables(site)
    for name, unprinted in _PRINTED.items():
        if name in tables:
            _show_by_task(tables[name], unprinted)
    _show_panels(site.panels)
    verbatim = "This report holds patients' notes word for word. Treat it as you treat the data."
    _end([*site.warnings, verbatim] if site.viewer.show_text else site.warnings, site)


def show_check(site: Site, space: str) -> None:
    tables = _tables(site)
    evidence = _of_best_models(site.results, tables["verdicts"]) if "verdicts" in tables else None
    for printed in filter(None, (tables.get("reading"), evidence)):
        _show_by_task(printed, ("Margin",))
    unasked = site.results.verdicts.loc[lambda rows: rows["answer"] == NOT_ASKED, "question"].unique()
    if evidence and len(unasked := [name for name in unasked if name not in set(evidence.frame["question"])]):
        say_wrapped(f"Not asked of this model: {', '.join(unasked)}. The report says why.")
    _show_panels(site.panels)
    say(f"Space: {space}")
    _end(later_warnings(site.results), site)


def _tables(site: Site) -> dict[str, Table]:
    return {exhibit.name: exhibit for exhibit in site.exhibits if isinstance(exhibit, Table)}


def _show_by_task(table: Table, unprinted: Iterable[str]) -> None:
    shown = {name: cell for name, cell in table.shown.items() if name not in ("Task", *unprinted)}
    for (task, synthetic), rows in table.frame.groupby(["task", "synthetic"], sort=False):
        title = f"{table.title}: {task} ({SYNTHETIC})" if synthetic else f"{table.title}: {task}"
        title = f"{title}. {table.after}" if table.after else title
        show_table(title, list(shown), replace(table, frame=rows, shown=shown).cells)


def _show_panels(panels: Iterable[Panel]) -> None:
    for panel in panels:
        task = marked(panel.task, panel.synthetic)
        show_headline(task, panel.model, panel.headline, panel.reason, panel.cautions, panel.evidence, panel.caveat)
        for sentence in (*meanings(panel.choices), *(score.text for score in panel.scores), *panel.details):
            say_wrapped(sentence, is_item=True)
        if panel.others:
            say(" The other models:")
        for sentence in panel.others:
            say_wrapped(sentence, is_item=True)
        for scope, shares in panel.charts.items():
            rows = [share.in_words() for share in shares]
            show_table(
                f"Which highlights pass: {', '.join(filter(None, [panel.task, scope]))}",
                ["Method", "Share of the best deletion", "The test"],
                rows,
            )
    say("")


def _end(warnings: Iterable[str], site: Site) -> None:
    for warning in warnings:
        warn_wrapped(warning)
    if site.aggregate:
        say_wrapped("Share only this report's folder, which holds nothing else.")
    say(f"Report: {site.folder.files.location}/index.html")


def _of_best_models(results: SweepResults, evidence: Table) -> Table | None:
    """What fits a terminal: each task's best model, and with several labels only whether it is faithful."""
    best, rows = [model for model in map(results.best, results.manifest.tasks) if model], evidence.frame
    rows = rows[rows["reason_codes"].map(lambda codes: UNASKED not in codes).to_numpy(bool)]
    simple = rows["config_id"].isin([model.first.config_id for model in best if len(model.task.labels) == 1])
    rows = rows[
        simple | ((rows["question"] == "faithful") & rows["config_id"].isin([one.first.config_id for one in best]))
    ]
    shown = {heading: column for heading, column in evidence.shown.items() if heading != "Model"}
    is_unseen = not any(Capability.EXPOSE_ATTENTION in model.first.capabilities for model in best)
    title = f"The questions on {'leave-one-out' if is_unseen else 'attention'}"
    return replace(evidence, title=title, frame=rows, shown=shown) if len(rows) else None
