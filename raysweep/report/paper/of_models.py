"""The methods' sentences on the tasks, their splits and inputs, and on the models, their training and their scores.

They are (topic, sentence) pairs. The topics are those of `tripod.py`, and a reference stands in as its mark.
"""

from collections.abc import Iterable, Iterator

from raysweep._util.wording import first_few
from raysweep.errors import counted, listed
from raysweep.evidence.tracing import RULE_IN_WORDS
from raysweep.findings import Finding
from raysweep.literature import ADAM, EMBEDDINGS, FOLD_VARIANCE, LABELWISE, RAYSWEEP
from raysweep.results.models import Model
from raysweep.results.names import attention_name, encoder_name
from raysweep.results.performance import difference_rows
from raysweep.results.statements import NOT_TRUTH
from raysweep.results.stored import SweepResults
from raysweep.space.schema import LEARNT
from raysweep.space.tasks import NONE
from raysweep.store.entries import IN_NO_SPLIT, TaskEntry
from raysweep.units import FORMS
from raysweep.units.base import Statements
from raysweep.verdict.bootstrap import RESAMPLES

_SIZES = {
    "embedding_size": "embeddings of size {}",
    "hidden_size": "states of size {}",
    "attention_size": "an attention layer of size {}",
}
_SETTINGS = {
    "epochs": "at most {} epochs",
    "batch_size": "batches of {}",
    "learning_rate": "a learning rate of {}",
    "transformer_learning_rate": "a rate of {} for pretrained weights",
    "weight_decay": "a weight decay of {}",
}
_MOST_NAMED = 30
_IMBALANCE = (
    "examples were weighted so that the classes counted equally. Outputs were scored as they came, and "
    "risks were those outputs calibrated without weights."
)


def either(values: Iterable[float]) -> str:
    return listed([f"{value:,g}" for value in sorted(set(values))], "or")


def of_data(results: SweepResults) -> Statements:
    manifest = results.manifest
    libraries = [f"{name} {version}" for name, version in manifest.versions.items() if name != "raysweep"]
    yield "software", f"We used raysweep {manifest.versions['raysweep']} {RAYSWEEP}, beside {listed(libraries)}."
    if synthetic := [task.name for task in manifest.all_tasks if task.synthetic]:
        yield "source", f"The data for {listed(synthetic)} were synthetic."
    for task in (task for task in manifest.tasks.values() if results.of_task(task.name)):
        what = (
            "exclusive classes were" if task.exclusive else "outcomes were" if len(task.labels) > 1 else "outcome was"
        )
        yield (
            "outcome",
            f"For {task.name}, the {what} {first_few([f'“{label}”' for label in task.labels], _MOST_NAMED)}.",
        )
        yield "sizes", _sizes(results, task)
        yield from _of_cuts(results, task)
        yield from FORMS[task.form].statements(results.store, task)
        tested = {other.task.name: other.task for others in results.elsewhere.values() for other in others}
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
        words = (
            f"Notes were split into lower-case words, with {masked} masked, and kept their last "
            f"{notes['max_tokens']:,} tokens. A vocabulary had the words that were in {notes['min_documents']} or "
            "more of the training notes."
        )
        yield "inputs", words


def _of_cuts(results: SweepResults, task: TaskEntry) -> Statements:
    store, size = results.store, task.test_documents
    if store.has("tokens", task.inputs_id) and (cut := store.record("tokens", task.inputs_id)["cut_documents"]):
        yield "inputs", Finding("notes_cut", "The limit on tokens cut {cut:note} of {task}.", cut=cut, task=task.name)
    for card in (model.first for model in results.of_task(task.name) if model.first.window):
        if cut := store.record(*card.units_part(task)).get("cut_documents"):
            said = "{model} read at most {window}, which cut {cut} of the {size:test note}."
            window = f"{card.window:,} {card.window_unit}"
            yield "inputs", Finding("notes_cut", said, model=card.encoder, window=window, cut=cut, size=size)


def _came_split(results: SweepResults, task: TaskEntry) -> bool:
    """By a column that was named, or by a source's own file of splits."""
    column = results.manifest.space["tasks"][task.name].get("split")
    return column not in (None, NONE) or any(step.rule == IN_NO_SPLIT for step in task.flow)


def _sizes(results: SweepResults, task: TaskEntry) -> Finding:
    splits = results.store.record("cohort", task.cohort_id)["splits"]
    is_grouped = results.manifest.knows_patients(task)

    def size(split: str, noun: str) -> Finding:
        counts = splits[split]
        parts = [Finding("", "{n:patient}", n=counts["patients"])] if is_grouped else []
        parts += [Finding("", "{n:positive example}", n=counts["positives"][0])] if len(task.labels) == 1 else []
        examples = Finding("", "{n:{noun}}", n=counts["examples"], noun=noun)
        if not parts:
            return examples
        return Finding("", "{examples} ({parts})", examples=examples, parts=Finding.joined(parts, ", "))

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
        how = "in the split that came with the data" if _came_split(results, task) else f"split at random {unit}"
        if any("no_validation_split" in warning.codes for warning in task.warnings):
            how += ", with validation patients drawn from its training set"
        return Finding("sizes", "{start} {sizes}, {how}.", start=start, sizes=sizes, how=how)
    more = Finding("", ", and {size} for calibration", size=validation) if splits["validation"]["examples"] else ""
    how = ", in the split that came with the data" if more or splits["train"]["examples"] else ""
    return Finding("sizes", "{start} {test}{more}{how}.", start=start, test=test, more=more, how=how)


def of_models(results: SweepResults) -> Statements:
    if not results.models:
        return
    for task in (task for task in results.manifest.tasks.values() if not task.trains):
        if models := results.of_task(task.name):
            yield "given", f"On {task.name} we audited {listed([model.name for model in models])}, trained elsewhere."
            yield from (("given", model.first.sentence) for model in models if model.first.sentence)
    if networks := [model for model in results.models if model.first.is_seeded]:
        yield from (("model", sentence) for sentence in _of_training(results, networks))
    regressions = [model for model in results.models if model.first.is_reference]
    for sentence in dict.fromkeys(model.first.sentence for model in regressions):
        yield "model", f"{sentence}{_strength([model for model in regressions if model.first.sentence == sentence])}."
    if trained := list(dict.fromkeys(model.task.name for model in networks + regressions)):
        yield "imbalance", f"In training for {listed(trained)}, {_IMBALANCE}"
    is_compared = any(any(difference_rows(results, model)) for model in results.models)
    scores = (
        "Predictions were scored on test patients by ROC AUC, average precision and the Brier score"
        f"{', and compared on the same resamples' if is_compared else ''}. Intervals are at 95%, from {RESAMPLES:,} "
        "resamples of test patients"
    )
    if any(len(model.seeds) > 1 for model in networks):
        scores += "; where a model had several seeds, a Student's t term for their variation was added in quadrature"
    yield "scores", f"{scores}."


def _strength(regressions: list[Model]) -> str:
    grid = {c for model in regressions for c in model.first.settings["c"]}
    return f", with C = {either(grid)}{', chosen on validation data' if len(grid) > 1 else ''}"


def _phrases(networks: list[Model], wording: dict[str, str]) -> list[str]:
    return [
        words.format(either(values))
        for key, words in wording.items()
        if (values := [model.first.settings[key] for model in networks if key in model.first.settings])
    ]


def _of_training(results: SweepResults, networks: list[Model]) -> Iterator[str]:
    yield f"We trained {listed(list(_encoders(networks)))}."
    if sizes := _phrases(networks, _SIZES):
        yield f"Where they apply, the networks had {listed(sizes)}."
    yield from dict.fromkeys(model.first.sentence for model in networks if model.first.sentence)
    settings = _phrases(networks, _SETTINGS)
    if any(model.first.units.may_be_unknown for model in networks):
        starts = {None: "random", LEARNT: "PPMI-SVD (from the training notes)"}
        start = starts.get(results.manifest.space["notes"]["vectors"], "pretrained")
        settings.insert(0, f"{start} initial word embeddings")
    yield (
        f"Training used Adam {ADAM}, {listed(settings)}, and kept the epoch with the best validation ROC AUC. "
        f"The number of seeds was {either(len(model.seeds) for model in networks)}."
    )
    if searches := results.finished_searches:
        keys = listed(list(dict.fromkeys(key.replace("_", " ") for search in searches for key in search.ranges)))
        yield f"A search of {searches[0].trials} candidates (TPE with ASHA) chose the {keys} on validation data."
    if len({model.first.config_id for model in networks}) > len({model.task.name for model in networks}):
        yield "A task's best model had the highest mean validation ROC AUC, among those with learned attention if any."


def _encoders(models: list[Model]) -> Iterator[str]:
    for encoder in dict.fromkeys(model.first.encoder for model in models):
        cards = [model.first for model in models if model.first.encoder == encoder]
        attentions = listed(list(dict.fromkeys(attention_name(card.attention) for card in cards)), "or")
        cited = f" {cards[0].reference}" if cards[0].reference else ""
        per_label = f" {LABELWISE}" if any(card.per_label for card in cards) else ""
        yield f"the {encoder_name(encoder)} encoder{cited} with {attentions} attention{per_label}"


def of_statements(results: SweepResults) -> Statements:
    for row in results.statement_summary.to_dict("records"):
        task = results.manifest.task(row["task"])
        model, how = task.imported[row["encoder"]], "wrote greedily, and scored," if task.writes else "scored stored"
        said = (
            "For {task}, {origin} (revision {revision}) {how} outputs for {visits:visit}, with {statements:statement}."
        )
        yield "given", Finding("sizes", said, **row, origin=model.origin, revision=model.revision, how=how)
        if judge := model.facts["judge"]:
            yield "audit", f"As advice, {judge} gave the probability that each followed from the units that it drew on."
    if len(results.statement_summary):
        yield "audit", f"{RULE_IN_WORDS} {NOT_TRUTH}"


def of_embeddings(results: SweepResults) -> Statements:
    temporal = results.manifest.space["temporal"]
    for task, folds in results.embeddings.groupby("task", sort=False):
        series = results.manifest.series[task]
        cell = {"minimal": "minimalRNN"}.get(temporal["cell"], temporal["cell"].upper())
        grids = [
            f"{prior} loss at λ = {', '.join(f'{value:g}' for value in sorted(set(rows['lambda'])))}"
            for prior, rows in folds.groupby("prior", sort=False)
        ]
        sizes = Finding(
            "", "For {task} ({patients:patient}, {hours:hour}", task=task, patients=series.patients, hours=series.hours
        )
        trained = (
            f"and {len(series.variables)} variables), we trained {cell} autoencoders of "
            f"{len(series.groups) or temporal['dimensions']} dimensions jointly with an observer {EMBEDDINGS}, for at "
            f"most {temporal['epochs']} epochs, under the {' and the '.join(grids)}. Scores are from "
            f"{folds['fold'].nunique()} of {temporal['folds']} folds by patient, with imputation and scaling fitted "
            "inside each."
        )
        yield "embedding", Finding("sizes", "{sizes} {trained}", sizes=sizes, trained=trained)
