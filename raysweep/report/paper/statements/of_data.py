"""The tasks, their splits and their inputs."""

from raysweep.errors import counted, listed
from raysweep.findings import Finding
from raysweep.report.paper.references import FOLD_VARIANCE, RAYSWEEP
from raysweep.results.stored import SweepResults
from raysweep.store.entries import TaskEntry
from raysweep.units import FORMS
from raysweep.units.base import Statements


def of_data(results: SweepResults) -> Statements:
    manifest = results.manifest
    yield "software", f"We used raysweep {manifest.versions['raysweep']} {RAYSWEEP}."
    if synthetic := [task.name for task in manifest.all_tasks if task.synthetic]:
        yield "source", f"The data for {listed(synthetic)} were synthetic."
    for task in (task for task in manifest.tasks.values() if results.of_task(task.name)):
        yield "sizes", _sizes(results, task)
        yield from FORMS[task.form].statements(results.store, task)
        tested = {one.task.name: one.task for _, others in results.elsewhere for one in others}
        tables = [
            Finding("", "{table} ({size:example})", table=other.table, size=other.test_documents)
            for other in tested.values()
            if other.parent == task.name
        ]
        if tables:
            scored = "{whose} were also scored and audited, unchanged, on the external data of {tables}."
            whose = "The first fold's models" if task.folds else "Its models"
            yield "external", Finding("external", scored, whose=whose, tables=Finding.listed(tables))
    if any(task.trains_on_words for task in manifest.tasks.values() if results.of_task(task.name)):
        notes = manifest.space["notes"]
        masked = "numbers" if notes["tokens"] == "clinical" else "any that had a digit"
        yield (
            "inputs",
            (
                f"Notes were split into lower-case words, with {masked} masked, and kept their last "
                f"{notes['max_tokens']:,} tokens. A vocabulary had the words that were in {notes['min_documents']} or "
                "more of the training notes."
            ),
        )


def _sizes(results: SweepResults, task: TaskEntry) -> Finding:
    splits = results.store.record("cohort", task.cohort_id)["splits"]
    is_grouped = results.manifest.knows_patients(task)

    def size(split: str, noun: str) -> Finding:
        counts = splits[split]
        parts = [Finding("", "{n:patient}", n=counts["patients"])] if is_grouped else []
        parts += [Finding("", "{n:positive example}", n=counts["positives"][0])] if len(task.labels) == 1 else []
        examples = Finding("", "{n:{noun}}", n=counts["examples"], noun=noun)
        return (
            Finding("", "{examples} ({parts})", examples=examples, parts=Finding.joined(parts, ", "))
            if parts
            else examples
        )

    outcomes = f"{len(task.labels)} exclusive classes" if task.exclusive else counted(len(task.labels), "label")
    start, unit = f"The task {task.name} ({outcomes}) had", "by patient" if is_grouped else "by example"
    test, validation = size("test", "test example"), size("validation", "validation example")
    if task.folds:
        return Finding(
            "sizes",
            "{start} {test}, in {folds}-fold cross-validation {unit}, with validation examples inside each training "
            "fold. Scores and audits pool the folds' test sets, and their variances were corrected for the shared "
            "training data {reference}.",
            start=start,
            test=size("test", "example"),
            folds=str(task.folds),
            unit=unit,
            reference=str(FOLD_VARIANCE),
        )
    if task.trains:
        sizes = Finding.listed([size("train", "training example"), validation, test])
        return Finding("sizes", "{start} {sizes}, split {unit}.", start=start, sizes=sizes, unit=unit)
    if splits["validation"]["examples"]:
        return Finding("sizes", "{start} {test}, and {more} for calibration.", start=start, test=test, more=validation)
    return Finding("sizes", "{start} {test}.", start=start, test=test)
