"""Printing a report and writing its folder."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from raysweep.report.cohort_tables import cohort_tables
from raysweep.report.exhibits import Picture, Table
from raysweep.report.later_tests import later_tests
from raysweep.report.notes_figures import notes_figures
from raysweep.report.notes_tables import notes_tables
from raysweep.report.results import load_results
from raysweep.report.search_exhibits import search_exhibits
from raysweep.report.temporal_exhibits import temporal_exhibits
from raysweep.report.verdict_exhibits import changed_margins, of_best_models, summaries, verdict_tables
from raysweep.store.files import ArrowFiles
from raysweep.store.manifest import load_manifest
from raysweep.store.parts import Store, is_store
from raysweep.terminal import say, show_table, warn

_PRINTED = ("table1_gradients", "table2_scores", "temporal_table1", "search_fronts", "verdict_overview")


def build_report(out: str, sweep_id: str | None) -> None:
    files = ArrowFiles(out)
    is_store(files)
    store = Store(files)
    results = load_results(store, load_manifest(store, files.location, sweep_id))
    sections: dict[str, list[Table | Picture]] = {
        "Verdicts": [*verdict_tables(results)],
        "Attention over notes": [*notes_tables(results), *notes_figures(results)],
        "Later tests": [*later_tests(results)],
        "Embeddings of hourly data": [*temporal_exhibits(results)],
        "Searches": [*search_exhibits(results)],
        "Cohorts": [*cohort_tables(results)],
    }
    exhibits = {exhibit.name: exhibit for section in sections.values() for exhibit in section}
    warnings, in_short = changed_margins(results) + results.warnings(), dict(summaries(results))

    content = {}
    for name, exhibit in exhibits.items():
        if isinstance(exhibit, Picture):
            content[f"figures/{name}.svg"] = exhibit.svg()
        else:
            content[f"tables/{name}.csv"] = exhibit.csv()
    templates = Environment(loader=PackageLoader("raysweep.report"), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("index.html").render(
        manifest=results.manifest,
        synthetic=[task.name for task in results.manifest.all_tasks if task.synthetic],
        warnings=warnings,
        in_short=in_short,
        sections={title: exhibits for title, exhibits in sections.items() if exhibits},
    )
    content["index.html"] = page.encode()

    files.remove("report")
    for name, written in content.items():
        files.write(f"report/{name}", written)
    for printed in (*map(exhibits.get, _PRINTED), of_best_models(results)):
        if isinstance(printed, Table):
            show_table(printed.heading, list(printed.shown), printed.cells())
    for task, sentences in in_short.items():
        say(f"{task}: {sentences}\n")
    for warning in warnings:
        warn(warning)
    say(f"Report: {files.location}/report/index.html")
