"""The tasks, their splits and their inputs."""

from raysweep.errors import counted
from raysweep.report.paper.references import FOLD_VARIANCE, RAYSWEEP
from raysweep.report.paper.statements import Statements
from raysweep.results.names import listed
from raysweep.results.stored import SweepResults
from raysweep.store.entries import TaskEntry


def of_data(results: SweepResults) -> Statements:
    manifest = results.manifest
    yield "software", f"We used raysweep {manifest.versions['raysweep']} {RAYSWEEP}."
    if synthetic := [task.name for task in manifest.all_tasks if task.synthetic]:
        yield "source", f"The data for {listed(synthetic)} were synthetic."
    for task in (task for task in manifest.tasks.values() if results.of_task(task.name)):
        yield "sizes", _sizes(results, task)
        yield from _inputs(results, task)
        tested = {one.task.name: one.task for _, others in results.elsewhere for one in others}
        if tables := [
            f"{one.table} ({one.test_documents:,} examples)" for one in tested.values() if one.parent == task.name
        ]:
            whose = "The first fold's models" if task.folds else "Its models"
            yield (
                "external",
                f"{whose} were also scored and audited, unchanged, on the external data of {listed(tables)}.",
            )
    if any(task.trains_on_words for task in manifest.tasks.values() if results.of_task(task.name)):
        notes = manifest.space["notes"]
        masked = "numbers" if notes.get("tokens") == "clinical" else "any that had a digit"
        yield (
            "inputs",
            (
                f"Notes were split into lower-case words, with {masked} masked, and kept their last "
                f"{notes['max_tokens']:,} tokens. A vocabulary had the words that were in {notes['min_documents']} or "
                "more of the training notes."
            ),
        )


def _sizes(results: SweepResults, task: TaskEntry) -> str:
    splits = results.store.record("cohort", task.cohort_id)["splits"]
    is_grouped = results.manifest.knows_patients(task)

    def size(split: str, name: str) -> str:
        parts = [counted(splits[split]["patients"], "patient")] * is_grouped
        parts += [counted(splits[split]["positives"][0], "positive example")] * (len(task.labels) == 1)
        return f"{splits[split]['examples']:,} {name}examples" + f" ({', '.join(parts)})" * bool(parts)

    outcomes = f"{len(task.labels)} exclusive classes" if task.exclusive else counted(len(task.labels), "label")
    start, unit = f"The task {task.name} ({outcomes}) had", "by patient" if is_grouped else "by example"
    if not task.trains:
        calibrating = f", and {size('validation', 'validation ')} for calibration" * bool(
            splits["validation"]["examples"]
        )
        return f"{start} {size('test', 'test ')}{calibrating}."
    if task.folds:
        return (
            f"{start} {size('test', '')}, in {task.folds}-fold cross-validation {unit}, with validation examples "
            "inside each training fold. Scores and audits pool the folds' test sets, and their variances were "
            f"corrected for the shared training data {FOLD_VARIANCE}."
        )
    sizes = [size(split, f"{split.replace('train', 'training')} ") for split in splits]
    return f"{start} {listed(sizes)}, split {unit}."


def _inputs(results: SweepResults, task: TaskEntry) -> Statements:
    if task.hours:
        yield (
            "inputs",
            (
                f"The inputs of {task.name} were the {task.hours} hours up to the time of prediction, for "
                f"{len(task.variables)} variables and {counted(len(task.descriptors), 'descriptor')}, with whether "
                "each was measured."
            ),
        )
        if task.trains:
            yield "missing", "Values were carried forward, and scaled on training patients."
    elif results.store.has("tokens", task.tokens_id):
        tokens = results.store.record("tokens", task.tokens_id)
        vocabulary = f", and their vocabulary {tokens['words']:,} words" * (task.trains and not task.folds)
        yield "inputs", f"The notes of {task.name} had {tokens['mean_tokens']:,.0f} tokens on average{vocabulary}."
