"""What a sweep prints when it ends."""

import os
import shlex
from typing import Any

import pandas as pd

from raysweep._cli.advice import show_advice, show_retraining
from raysweep._cli.decisions import show_decisions
from raysweep._cli.terminal import command_as_typed, say, say_wrapped, show_table, warn_wrapped
from raysweep.errors import counted
from raysweep.jobs.base import Trial
from raysweep.jobs.search import Search
from raysweep.results.checkpoints import ranked_checkpoints
from raysweep.results.decision import decisions
from raysweep.results.frames import Results
from raysweep.results.names import encoder_name, model_name, settings_in_words
from raysweep.results.notices import task_warnings
from raysweep.store.parts import Store
from raysweep.sweep.events import Progress


def show_summary(results: Results, out: str, progress: Progress) -> bool:
    """Returns whether everything finished."""
    store, manifest = results.store, results.manifest
    if len(results.trials):
        _show_classifiers(results)
        _show_external(results)
        show_advice(results.recommendations)
        show_retraining(results)
    if manifest.series:
        _show_autoencoders(results.table("temporal", "controls"))
    searched = [_show_search(search, store) for search in manifest.of(Search)]
    trials = manifest.of(Trial)
    show_decisions(decided := decisions(results, ranked_checkpoints(results)))
    for warning in task_warnings(store, manifest):
        warn_wrapped(warning)
    unfinished = [trial for trial in trials if not trial.is_complete(store)]
    for trial in unfinished:
        warn_wrapped(f"{trial.title}: {store.failure(trial.trial_id) or 'its audit is incomplete.'}")
    option = "" if out == os.environ.get("RAYSWEEP_OUT", "results") else f" --out {shlex.quote(out)}"
    for best in filter(None, (decision.card for decision in decided)):
        trial_id = best.members[0] if best.members else best.trial_id  # with folds, the first fold's model
        say_wrapped(f"To score new patients with the best model of {best.task}:")
        say(f"    {command_as_typed('predict')} --trial {trial_id}{option} --data FILE --to scores.parquet")
    say(
        f"Sweep {manifest.sweep_id}: {len(trials) - len(unfinished)} of {counted(len(trials), 'trial')} finished.\n"
        f"This run trained {progress.trained} and audited {counted(progress.audited, 'shard')}.\n"
        f"Next: {command_as_typed('report')}{option}"
    )
    return all(searched) and not unfinished


def _show_search(search: Search, store: Store) -> bool:
    """Returns whether it came to a result."""
    candidates = search.candidates(store)
    if not (best := search.chosen(candidates)):
        cause = "every candidate diverged" if search.is_finished(candidates) else "some candidates failed"
        warn_wrapped(f"{search.title}: {cause}, so none is chosen.")
        return False
    if search.default.has_one_score:
        result = (
            f"chose {settings_in_words(best[0].values)}, with a validation ROC AUC of {best[0].best_so_far[-1]:.3f}"
        )
    else:
        result = f"found a front of {counted(len(best), 'model')}"
    epochs = sum(len(candidate.history) for candidate in candidates)
    say_wrapped(f"{search.title}: {result}, in {epochs:,} of {search.trials * search.epochs:,} epochs.")
    return True


def _ranked(results: Results) -> pd.DataFrame:
    """The finished classifiers, the best on validation first. One row stands for all of a model's folds."""
    trials = pd.concat([results.trials[results.trials["fold"].isna()], results.cross_validation], ignore_index=True)
    views = [card.trial_id for card in results.manifest.cards if card.is_view]
    trials = trials[trials["roc_auc"].notna() & ~trials["trial_id"].isin(views)]
    return trials.sort_values("validation_roc_auc", ascending=False, kind="stable")


def _show_classifiers(results: Results) -> None:
    best = _ranked(results).drop_duplicates(["task", "encoder"]).sort_values(["task", "encoder"])
    rows = [
        [row.task + " (SYNTHETIC)" * row.synthetic, model_name(row.encoder, row.attention), row.seed, _score(row)]
        for row in best.itertuples()
    ]
    header = ["Task", "Model", "Seed", "Test ROC AUC"]
    chose = any(task.trains for task in results.manifest.tasks.values())
    show_table("Each encoder's best trial, chosen on validation" if chose else "The models", header, rows)


def _score(row: Any) -> str:
    over_folds = "" if pd.isna(row.folds) else f" ({row.low:.3f} to {row.high:.3f}), over {row.folds:.0f} folds"
    return f"{row.roc_auc:.3f}{over_folds}"


def _show_external(results: Results) -> None:
    best = _ranked(results).drop_duplicates(["task", "encoder"])[["config_id", "seed"]]
    if len(tested := results.external.query("status == 'done'").merge(best).sort_values(["task", "table", "encoder"])):
        rows = [
            [
                row.task + " (SYNTHETIC)" * row.synthetic,
                row.table,
                encoder_name(row.encoder),
                f"{row.roc_auc:.3f}",
                f"{row.brier:.3f}",
            ]
            for row in tested.itertuples()
        ]
        show_table("The same on external tables", ["Task", "Table", "Encoder", "ROC AUC", "Brier"], rows)


def _show_autoencoders(trials: pd.DataFrame) -> None:
    scores = {"reconstruction_r2": "Reconstruction R²", "observer_r2": "Observer R²", "prior_mass": "Prior mass"}
    groups = trials.groupby(["config_id", "task", "synthetic", "prior", "lambda"], sort=False)
    rows = [
        [task + " (SYNTHETIC)" * synthetic, prior, f"{strength:g}", *(f"{x:.3f}".replace("nan", "") for x in means)]
        for (_, task, synthetic, prior, strength), means in groups[list(scores)].mean().iterrows()
    ]
    show_table("Embeddings: means over held-out folds", ["Task", "Prior", "λ", *scores.values()], rows)
