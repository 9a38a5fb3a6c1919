"""What a sweep says of its data before it starts."""

from collections.abc import Iterator

from raysweep._util.log import log
from raysweep.arrays.corpus import SPLITS
from raysweep.errors import counted
from raysweep.jobs.base import Plan
from raysweep.store.entries import SeriesEntry, TaskEntry, dropped


def log_tasks(plan: Plan) -> None:
    manifest, notes = plan.manifest, plan.space.notes
    for task in manifest.tasks.values():
        for line in _of_task(plan, task):
            log.info(line)
    for task in (task for task in manifest.derived.values() if task.table):
        size = counted(task.test_documents, "example")
        log.info(f"{task.parent}: the external table {task.table} has {size}.{_lost(task)}")
    for card in manifest.cards:
        if calls := plan.cost(card).calls:
            log.info(f"{card.title}: up to about {calls:,} model calls in all, which audit.max_calls can bound.")
    for series in manifest.series.values():
        sizes = f"{series.patients:,} patients, {series.hours:,} hours and {len(series.variables)} variables"
        log.info(f"{_name(series)}: {sizes}.{_lost(series)}")
    for warning in (
        *(own.about(task.name) for task in manifest.all_tasks for own in task.warnings),
        *manifest.warnings,
    ):
        log.warning(warning)
    for name, reason in manifest.skipped.items():
        log.warning(f"{name} is skipped. {reason}")
    if not any(task.trains_on_words for task in manifest.tasks.values()):
        return
    if len(notes.seeds) == 1 and notes.seeds[0] > 1:
        log.warning(f"notes.seeds is one seed, numbered {notes.seeds[0]}. For several, list them, as in [0, 1, 2].")
    if notes.expect_vectors and plan.vectors is None:
        log.warning(
            "Embeddings will start at random, where Jain et al. start from pretrained vectors. "
            "Give a word2vec, GloVe or fastText file with --set notes.vectors=FILE."
        )


def _of_task(plan: Plan, task: TaskEntry) -> Iterator[str]:
    cohort = plan.cohorts[task.name]
    train, validation, test = (len(cohort.rows(split)) for split in SPLITS)
    in_test = cohort.labels.iloc[cohort.rows("test")].sum()
    positives = f", with {counted(in_test.iloc[0], 'test positive')}" if len(in_test) == 1 else ""
    trained = f"{train:,} training, {validation:,} validation and " if task.trains else ""
    trained = f"{task.folds} folds, with " if task.folds else trained
    yield f"{_name(task)}: {trained}{test:,} test examples{positives}.{_lost(task)}"
    for name, model in task.imported.items():
        if about := plan.imported[task.name, model.model_id].about:
            yield f"{task.name}: {name} {about}."
    if task.hours:
        descriptors = ", ".join(task.descriptors) or "none"
        yield f"{task.name}: {len(task.variables)} variables by hour. Descriptors: {descriptors}."
    for number, spans in () if cohort.explanations is None else cohort.explanations.groupby("explanation"):
        yield f"{task.name}: {task.explanations[number]} covers {counted(spans['document'].nunique(), 'test example')}."


def _name(task: TaskEntry | SeriesEntry) -> str:
    return f"{task.name} (SYNTHETIC)" if task.synthetic else task.name


def _lost(task: TaskEntry | SeriesEntry) -> str:
    """MIMIC's rules are the cohort's definition."""
    return "" if task.source == "mimic" else dropped(task.flow)
