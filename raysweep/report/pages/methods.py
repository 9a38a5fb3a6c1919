"""A methods paragraph, from the trials that finished and the analyses that they have."""

from collections.abc import Iterable, Iterator
from typing import Any

from raysweep.errors import counted
from raysweep.report.sentences import listed
from raysweep.results.models import Model
from raysweep.results.names import attention_name, encoder_name
from raysweep.results.recommendations import by_earlier_rule
from raysweep.results.stored import SweepResults
from raysweep.store.entries import TaskEntry
from raysweep.trials.search import SearchEntry
from raysweep.verdict.bootstrap import RESAMPLES

_SETTINGS = {
    "epochs": "at most {} epochs",
    "batch_size": "batches of {}",
    "learning_rate": "a learning rate of {}",
    "transformer_learning_rate": "a rate of {} for pretrained weights",
}
_ANALYSES = {
    "gradient_tau": "Kendall's τ with gradient × input",
    "permutation_delta": "{permutations} permutations",
    "logodds_jsd": "substitution of the regression's log odds",
    "adversary_jsd": "an adversary solved for within {epsilon:g} of the output",
    "tight_jsd": "a tightened bound on that adversary",
    "search_jsd": "an adversary found by {search_steps} steps of gradient search",
    "capped_jsd": "an adversary capped at the model's largest weight",
    "sample_weight": "erasure of top-ranked tokens on a stratified sample of at most {sample} documents a label",
}


def methods_paragraph(results: SweepResults) -> str:
    manifest = results.manifest
    sentences = [f"We used raysweep {manifest.versions['raysweep']}."]
    if synthetic := [task.name for task in manifest.all_tasks if task.synthetic]:
        sentences.append(f"The data for {listed(synthetic)} were synthetic.")
    return " ".join([*sentences, *_of_notes(results), *_of_embeddings(results)])


def _outcomes(task: TaskEntry) -> str:
    return f"{len(task.labels)} exclusive classes" if task.exclusive else counted(len(task.labels), "label")


def _of_notes(results: SweepResults) -> Iterator[str]:
    manifest = results.manifest
    for task in (task for task in manifest.tasks.values() if results.of_task(task.name)):
        sizes = results.store.record("cohort", task.cohort_id)["splits"]
        if not task.trains:
            yield (
                f"On the task {task.name} ({_outcomes(task)}, {sizes['test']['examples']:,} test "
                f"examples), we audited {listed([model.name for model in results.of_task(task.name)])}, "
                "trained elsewhere."
            )
            yield from filter(None, (model.first.method_sentence() for model in results.of_task(task.name)))
            yield from _of_external_tables(results, task)
            continue
        examples = listed(
            [f"{size['examples']:,} {name.replace('train', 'training')} examples" for name, size in sizes.items()]
        )
        unit = "by patient" if manifest.space["tasks"][task.name].get("group", True) else "by example"
        if task.folds:
            yield (
                f"The task {task.name} ({_outcomes(task)}) had {sizes['test']['examples']:,} examples, in "
                f"{task.folds}-fold cross-validation {unit}, with validation examples inside each training fold. "
                "Scores and audits pool the folds' test sets, and their variances were corrected for the shared "
                "training data (Nadeau and Bengio, 2003)."
            )
        else:
            yield f"The task {task.name} ({_outcomes(task)}) had {examples}, split {unit}."
        yield from _of_external_tables(results, task)
        if task.hours:
            yield (
                f"Its inputs were the {task.hours} hours up to the time of prediction, for {len(task.variables)} "
                f"variables and {counted(len(task.descriptors), 'descriptor')}, with whether each was measured. Values "
                "were carried forward, and scaled on training patients. The baseline was an L2-penalised logistic "
                "regression on each variable's summaries. To remove an hour or a variable was to make it unmeasured."
            )
    if any(model.first.is_regression and not model.task.hours for model in results.models):
        penalty = manifest.space["notes"]["regression"]["penalty"].upper()
        yield f"The baseline was an {penalty}-penalised logistic regression on a bag of words."
    if not (networks := [model for model in results.models if not model.first.is_regression]):
        return
    if trained := [model for model in networks if model.first.trains]:
        yield from _of_training(results, trained)
    ran = [words for column, words in _ANALYSES.items() if any(model.has(column) for model in networks)]
    if ran:
        yield f"On the test set, attention was audited by {listed(ran).format(**manifest.space['audit'])}."
    if any(model.first.per_label for model in networks):
        yield "Where each label had its own attention, each was audited apart."
    if any(model.first.analyses["gradient"].settings.get("sampled") for model in networks if model.has("max_gradient")):
        which = "" if manifest.space["audit"]["sample_gradients"] else " through a transformer"
        size = manifest.space["audit"]["sample"]
        yield f"Gradients{which} were taken on a stratified sample of at most {size} documents a label."
    done = results.challenges[results.challenges["status"] == "done"]
    if len(done):
        kinds = {"adversary": "trained adversaries", "diagnostic": "diagnostic MLPs"}
        tests = listed([kinds[test] for test in done["test"].unique()])
        yield f"We tested {counted(done['target_id'].nunique(), 'model')} with {tests} (Wiegreffe and Pinter, 2019)."
    yield from _of_leaderboard(results)
    yield from _of_retraining(results)
    if any(task.folds for task in manifest.tasks.values()) and len(done) + len(results.shortcuts) + len(
        results.retrain
    ):
        yield "Under cross-validation, the tests that train further models used the first fold alone."
    yield (
        f"Intervals are at 95%, from {RESAMPLES:,} resamples of test patients; where a model had several seeds, a "
        "Student's t term for their variation was added in quadrature."
    )
    if by_earlier_rule(results.verdicts).any():
        yield "The verdicts, and their intervals, follow raysweep's earlier rule, which has since been corrected."
    if len(asked := results.verdicts.query("answer != 'not asked'")):
        margins = listed([f"{row.question} {row.margin:g}" for row in asked.drop_duplicates("question").itertuples()])
        yield (
            f"We asked {counted(len(asked), 'question')}, with no correction for their number, and answered one only "
            f"if its interval lay wholly to one side of its margin ({margins})."
        )


def _of_external_tables(results: SweepResults, task: TaskEntry) -> Iterator[str]:
    tested = {one.task.name: one.task for _, others in results.elsewhere for one in others}
    if tables := [
        f"{one.table} ({one.test_documents:,} examples)" for one in tested.values() if one.parent == task.name
    ]:
        whose = "The first fold's models" if task.folds else "Its models"
        yield f"{whose} were also scored and audited, unchanged, on the external data of {listed(tables)}."


def _of_leaderboard(results: SweepResults) -> Iterator[str]:
    if (board := results.leaderboard).empty:
        return
    fitted = {False: "on validation data", True: "by cross-fitting on the test patients"}
    yield (
        f"Log odds were calibrated {listed([fitted[how] for how in sorted(set(board['cross_fitted']))], 'or')}. Each "
        "explanation method was scored by the fall in the predicted class's calibrated probability on deleting its "
        "top tokens, and on replacing them by another patient's, as a share of the way from a random ranking to the "
        "largest fall that any method or search found. The method to show was chosen on these test patients."
    )


def _of_retraining(results: SweepResults) -> Iterator[str]:
    if len(planted := results.shortcuts.query("status == 'done'")):
        rules = listed(
            [
                {"single": "a single new word", "pair": "the order of two new words"}.get(kind, kind)
                for kind in planted["kind"].unique()
            ],
            "or",
        )
        yield (
            f"We also trained models in which {rules} decided the label of "
            f"{results.manifest.space['shortcuts']['share']:.0%} of training examples, beside decoys, and scored each "
            "method by how often it ranked those words first (Bastings et al., 2022)."
        )
    if len(areas := results.retrain):
        yield (
            f"Methods were scored by recursive remove and retrain in {areas['steps'].iloc[0]} steps, ranking units by "
            "the size of their scores, against a random ranking (Madsen et al., 2022)."
        )


def _of_training(results: SweepResults, networks: list[Model]) -> Iterator[str]:
    manifest = results.manifest
    yield f"We trained {listed(list(_encoders(networks)))}."
    for name, model in {model.first.encoder: model.first.imported for model in networks}.items():
        if model:
            yield (
                f"The encoder {name} was the pretrained {model.origin} (revision {model.revision}), "
                f"{'frozen' if model.frozen else 'fine-tuned without dropout'}, reading windows of {model.window} word "
                "pieces; the attention that we audited pools the states of all windows."
            )
    settings = [
        words.format(_either(values))
        for key, words in _SETTINGS.items()
        if (values := [model.first.settings[key] for model in networks if key in model.first.settings])
    ]
    if not all(model.first.imported or model.task.hours for model in networks):
        settings.insert(
            0, f"{'pretrained' if manifest.space['notes']['vectors'] else 'random'} initial word embeddings"
        )
    yield (
        f"Training used Adam, {listed(settings)}, and kept the epoch with the best validation ROC AUC. "
        f"The number of seeds was {_either(len(model.seeds) for model in networks)}."
    )
    if searches := [
        search
        for search in manifest.of(SearchEntry)
        if search.default.has_one_score and search.is_finished(search.candidates(results.store))
    ]:
        keys = listed(list(dict.fromkeys(key.replace("_", " ") for search in searches for key in search.ranges)))
        yield f"A search of {searches[0].trials} candidates (TPE with ASHA) chose the {keys} on validation data."


def _encoders(models: list[Model]) -> Iterator[str]:
    for encoder in dict.fromkeys(model.first.encoder for model in models):
        kinds = (attention_name(model.first.attention) for model in models if model.first.encoder == encoder)
        names = [name.removesuffix(" attention") for name in dict.fromkeys(kinds)]
        yield f"the {encoder_name(encoder)} encoder with {listed(names, 'or')} attention"


def _of_embeddings(results: SweepResults) -> Iterator[str]:
    temporal = results.manifest.space["temporal"]
    done = results.folds.query("status == 'done' and prior in ('aware', 'agnostic')")
    for task, folds in done.groupby("task", sort=False):
        series, cell = (
            results.manifest.series[task],
            {"minimal": "minimalRNN"}.get(temporal["cell"], temporal["cell"].upper()),
        )
        grids = [
            f"{prior} loss at λ = {', '.join(f'{value:g}' for value in sorted(set(rows['lambda'])))}"
            for prior, rows in folds.groupby("prior", sort=False)
        ]
        yield (
            f"For {task} ({series.patients:,} patients, {series.hours:,} hours and {len(series.variables)} variables), "
            f"we trained {cell} autoencoders of {len(series.groups) or temporal['dimensions']} dimensions jointly with "
            f"an observer, for at most {temporal['epochs']} epochs, under the {' and the '.join(grids)}. Scores are "
            f"from {folds['fold'].nunique()} of {temporal['folds']} folds by patient, with imputation and scaling "
            "fitted inside each."
        )


def _either(values: Iterable[Any]) -> str:
    return listed([f"{value:g}" for value in sorted(set(values))], "or")
