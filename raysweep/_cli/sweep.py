"""What a sweep prints: its estimate, its progress and its summary."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pandas as pd
import rich.progress as bars

from raysweep._cli.terminal import command_as_typed, console, say, say_wrapped, show_headline, show_table, warn_wrapped
from raysweep._util.wording import marked
from raysweep.audit.methods import method_name
from raysweep.errors import counted
from raysweep.jobs import estimates
from raysweep.jobs.base import Plan, Trial
from raysweep.jobs.search import Search
from raysweep.results.deciding import decisions
from raysweep.results.decision import Decision
from raysweep.results.frames import Results
from raysweep.results.names import encoder_name, label_name, model_names, settings_in_words
from raysweep.results.notices import task_warnings
from raysweep.results.recommendations import by_recommendation, disagreements
from raysweep.results.stored import ranked_checkpoints
from raysweep.store.parts import Store
from raysweep.sweep.events import Progress
from raysweep.verdict.terms import FIRST_LOOK

_MOST_NAMED = 4


def show_dry_run(plan: Plan, store: Store | None) -> None:
    lines = estimates(plan, store)
    rows = [[line.trial_id, line.title, line.state, f"{line.seconds / 60:.1f}"] for line in lines]
    show_table("Trials", ["Id", "Trial", "State", "CPU minutes"], rows, console.width)
    left = [line for line in lines if line.state != "done"]
    hours, disk = sum(line.seconds for line in left) / 3600, sum(line.cost.disk for line in left)
    time = f"{hours:.2f} hours" if hours >= 0.1 else f"{60 * hours:.1f} minutes"
    memory = max((line.cost.memory for line in left), default=0)
    say(
        f"{counted(len(lines), 'trial')}, {len(lines) - len(left)} already done. A rough estimate for the rest: "
        f"{time} of one CPU core, {memory / 1e9:.1f} GB of memory a worker, "
        f"and {disk / 1e9:.2f} GB of disk. Nothing was run."
    )


class DrawnProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self.is_drawn = console.is_terminal
        summary, note = (bars.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[note]}"))
        columns = bars.BarColumn(20), bars.TimeElapsedColumn(), summary, note
        self.bars = bars.Progress(
            *columns, console=console, transient=True, refresh_per_second=2, disable=not self.is_drawn
        )
        self.bars.add_task("", total=None, note="")

    def changed(self, note: str | None = None) -> None:
        """The bar pulses while the time left is not known."""
        (row,), share = self.bars.tasks, self.pace.share_done
        row.total, row.completed, row.description = share and 1, share or 0, self.summary
        row.fields["note"] = row.fields["note"] if note is None else note


def show_advice(advised: pd.DataFrame, names: dict[tuple[str, str], str]) -> None:
    if advised.empty:
        return
    several = advised.groupby("task")["label"].transform("nunique") > 1
    with_labels, rows = set(advised.loc[several, "task"]), defaultdict(list)
    for row in by_recommendation(pd.concat([advised[~several], _labels_together(advised[several])])).itertuples():
        shares = (row.share, row.attention_share)
        figures = ("" if pd.isna(share) or row.patients < FIRST_LOOK else f"{share:.2f}" for share in shares)
        advice = method_name(row.recommendation), "" if pd.isna(row.holds_for) else row.holds_for
        who = names[row.encoder, row.attention], *([row.label] if row.task in with_labels else []), row.seeds
        rows[row.task, row.synthetic].append([*who, *advice, *figures])
    for (task, synthetic), own in rows.items():
        show_table(
            f"What each model may show: {marked(task, synthetic)}. A share is 0 at chance and 1 at the limit",
            [
                "Model",
                *(["Labels"] if task in with_labels else []),
                "Seeds",
                "Show",
                "Predicted",
                "Least share",
                "Attention's",
            ],
            own,
        )


def show_retraining(results: Results) -> None:
    """What those tests found, and whether they bear out the advice."""
    planted = results.shortcuts.query("status == 'done'").drop_duplicates("planted_id")
    for (task, label, kind), rows in planted.groupby(["task", "label", "kind"], sort=False):
        say_wrapped(
            f"{task}: {rows['learnt'].sum()} of {counted(len(rows), 'model')} learnt the planted {kind}, on "
            f"{label_name(label)}."
        )
    for (task, label), rows in results.retrain.groupby(["task", "label"], sort=False):
        say_wrapped(
            f"{task}: remove and retrain has areas for {counted(rows['config_id'].nunique(), 'model')}, on "
            f"{label_name(label)}."
        )
    for test, rows in (agreed := results.agreement).groupby("test", sort=False):
        counts = ", ".join(f"{answer} for {count}" for answer, count in rows["answer"].value_counts().items())
        say_wrapped(f"The test “{test}”, on {counted(len(rows), 'recommendation')}: {counts}.")
    for task, sentence in disagreements(agreed, results.manifest):
        warn_wrapped(f"{task}: {sentence}")


def _labels_together(advised: pd.DataFrame) -> pd.DataFrame:
    """Each model's lowest seed, with one row for the labels that are advised alike. The report has the rest."""
    lowest = advised[advised["seed"] == advised.groupby("config_id")["seed"].transform("min")]
    alike = lowest.groupby(["trial_id", "recommendation", "holds_for"], dropna=False)
    names = alike["label"].transform(lambda own: ", ".join(own) if len(own) <= _MOST_NAMED else f"{len(own)} labels")
    least = {name: alike[name].transform("min") for name in ("share", "attention_share", "patients")}
    return lowest.assign(label=names, **least).drop_duplicates(["trial_id", "recommendation", "holds_for"])


def _show_decisions(decided: Iterable[Decision]) -> None:
    for decision in decided:
        task = marked(decision.task.name, decision.task.synthetic)
        more = decision.evidence, decision.caveat
        show_headline(task, decision.model, decision.headline, decision.reason, decision.cautions, *more)
    say("")


def show_summary(results: Results, out: str, progress: Progress) -> None:
    store, manifest = results.store, results.manifest
    if manifest.tasks:
        _show_classifiers(results)
        _show_external(results)
        advised = results.recommendations
        show_advice(advised[advised["task"].isin(manifest.tasks)], model_names(manifest))
        show_retraining(results)
    if manifest.series:
        _show_autoencoders(results.table("temporal", "controls"))
    for search in manifest.of(Search):
        _show_search(search, store)
    trials = manifest.of(Trial)
    _show_decisions(decided := decisions(results, ranked_checkpoints(results)))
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


def _show_search(search: Search, store: Store) -> None:
    candidates = search.candidates(store)
    if not (best := search.chosen(candidates)):
        cause = "every candidate diverged" if search.is_finished(candidates) else "some candidates failed"
        warn_wrapped(f"{search.title}: {cause}, so none is chosen.")
        return
    if search.default.has_one_score:
        result = (
            f"chose {settings_in_words(best[0].values)}, with a validation ROC AUC of {best[0].best_so_far[-1]:.3f}"
        )
    else:
        result = f"found a front of {counted(len(best), 'model')}"
    epochs = sum(len(candidate.history) for candidate in candidates)
    say_wrapped(f"{search.title}: {result}, in {epochs:,} of {search.trials * search.epochs:,} epochs.")


def _ranked(results: Results) -> pd.DataFrame:
    """The finished classifiers, the best on validation first. One row stands for all of a model's folds."""
    trials = pd.concat([results.trials[results.trials["fold"].isna()], results.cross_validation], ignore_index=True)
    views = [card.trial_id for card in results.manifest.cards if card.is_view]
    trials = trials[trials["roc_auc"].notna() & ~trials["trial_id"].isin(views)]
    return trials.sort_values("validation_roc_auc", ascending=False, kind="stable")


def _show_classifiers(results: Results) -> None:
    best = _ranked(results).drop_duplicates(["task", "encoder"]).sort_values(["task", "encoder"])
    names = model_names(results.manifest)
    rows = [
        [marked(row.task, row.synthetic), names[row.encoder, row.attention], row.seed, _score(row)]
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
                marked(row.task, row.synthetic),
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
        [marked(task, synthetic), prior, f"{strength:g}", *(f"{x:.3f}".replace("nan", "") for x in means)]
        for (_, task, synthetic, prior, strength), means in groups[list(scores)].mean().iterrows()
    ]
    show_table("Embeddings: means over held-out folds", ["Task", "Prior", "λ", *scores.values()], rows)
