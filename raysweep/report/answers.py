"""The sentence that opens each section. It is read from the section's own tables, so the two cannot differ."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap

import pandas as pd

from raysweep.audit.methods import method_name
from raysweep.errors import counted, listed
from raysweep.report.exhibits import cells
from raysweep.report.exhibits.cells import span
from raysweep.report.exhibits.verdicts import Share, tally
from raysweep.report.first_screen import LAMBDA, Panel
from raysweep.results.elsewhere import INTERNAL
from raysweep.results.names import label_name
from raysweep.results.stored import SweepResults
from raysweep.verdict.terms import NO, NOT_ASKED, YES

_MOST_TASKS, _MOST_TERMS = 3, 3
Clause = Callable[[pd.DataFrame], str]


def _for_tasks(clauses: Mapping[str, str]) -> str:
    said = [f"for {task}, {clause}" for task, clause in clauses.items()]
    more = [f"{counted(len(said) - _MOST_TASKS, 'more task')} below"] if len(said) > _MOST_TASKS else []
    return "F" + "; ".join(said[:_MOST_TASKS] + more)[1:] + "." if said else "Nothing has finished."


def _joined(parts: Mapping[str, str]) -> str:
    """Those whose figure is known."""
    known = [wording.format(figure) for wording, figure in parts.items() if figure != cells.MISSING]
    return listed(known) if known else "the figures are hidden or were not measured"


@dataclass(frozen=True)
class Answers:
    results: SweepResults
    tables: Mapping[str, pd.DataFrame]
    panels: Sequence[Panel]

    def _of_leaders(self, table: str, clause: Clause) -> str:
        """Of the model that the first page speaks of or, where the table lacks that, of the first that it has."""
        if table not in self.tables:
            return "No model that has finished was put to this test."
        leaders, clauses = {panel.config_id for panel in self.panels}, {}
        checkpoints = {choice.trial_id for panel in self.panels for choice in panel.choices}
        for task, rows in self.tables[table].groupby("task", sort=False):
            is_leading = rows["trial_id"].isin(checkpoints) if "trial_id" in rows else pd.Series(False, rows.index)
            if (own := rows[is_leading if is_leading.any() else rows["config_id"].isin(leaders)]).empty:
                own = rows[rows["config_id"] == rows["config_id"].iloc[0]]
                task += f" ({self.results.name_in(own.iloc[0])})"
            clauses[task] = clause(own)
        return _for_tasks(clauses)

    def passing(self) -> str:
        def clause(scope: str, shares: list[Share]) -> str:
            passed = listed([share.method for share in shares if share.answer == YES] or ["no method"])
            return f"the test is passed by {passed}{f' ({scope})' if scope else ''}"

        said = {
            panel.task: ", and ".join(starmap(clause, panel.charts.items())) for panel in self.panels if panel.choices
        }
        return _for_tasks({task: clauses or "no method could be judged" for task, clauses in said.items()})

    def attention(self) -> str:
        def clause(rows: pd.DataFrame) -> str:
            if (asked := rows[rows["question"].eq("faithful") & rows["answer"].ne(NOT_ASKED)]).empty:
                return "whether attention is faithful was not asked"
            said = self.results.verdict_in_words(asked.iloc[0]) if len(asked) == 1 else tally(asked["answer"], None)
            unit, by_label = self.results.unit_in(asked.iloc[0]), ", label by label," if len(asked) > 1 else ""
            return f"the verdict on its attention over {unit}s{by_label} is “{said}”"

        return self._of_leaders("verdicts", clause)

    def subgroups(self) -> str:
        def clause(rows: pd.DataFrame) -> str:
            levels = rows.assign(is_decided=rows["answer"].isin([YES, NO])).groupby(["subgroup", "level"])
            failing = next(panel.failing for panel in self.panels if panel.task == rows["task"].iloc[0])
            return (
                f"the advice clearly fails in {failing or 'none'} of {counted(len(levels), 'subgroup')}, of which "
                f"{levels['is_decided'].any().sum()} had enough patients for a clear answer"
            )

        return self._of_leaders("subgroup_leaderboard", clause)

    def evidence(self) -> str:
        said = "{} of flagged patients get it"
        return self._of_leaders("evidence_coverage", lambda rows: _joined({said: span(rows["covered"], ".0%")}))

    def statements(self) -> str:
        parts = {"a source is found for {} of statements": "traced", "{} of the citations were used": "used"}
        return self._spans("statements", parts, ".0%")

    def _spans(self, table: str, parts: Mapping[str, str], spec: str = ".2f") -> str:
        """`parts` has the column of each wording."""

        def clause(rows: pd.DataFrame) -> str:
            return _joined({wording: span(rows[name], spec) for wording, name in parts.items() if name in rows})

        return self._of_leaders(table, clause)

    def elsewhere(self) -> str:
        def clause(rows: pd.DataFrame) -> str:
            here, there = (span(rows.loc[(rows["table"] == INTERNAL) == side, "roc_auc"]) for side in (True, False))
            return _joined({"the ROC AUC is {} on its own test set": here, "{} on external tables": there})

        return self._of_leaders("external", clause)

    def retraining(self) -> str:
        if "agreement" not in self.tables:
            return "No advised method was put to these tests, so they say nothing for or against the advice."
        answers = self.tables["agreement"]["answer"]
        return f"Set against the advice, {counted(len(answers), 'such test')} came out as: {tally(answers, None)}."

    def reading(self) -> str:
        def clause(rows: pd.DataFrame) -> str:
            unseen = {"the model never saw {} of the words": span(rows["unseen_share"], ".0%")}
            return _joined(unseen) if rows["cut_documents"].any() else "the model read every word"

        return self._of_leaders("reading", clause)

    def leanings(self) -> str:
        def clause(rows: pd.DataFrame) -> str:
            terms = rows.nlargest(_MOST_TERMS, "support").drop_duplicates("term")
            return f"most support goes to {listed([f'“{term}”' for term in terms['term']])}"

        return self._of_leaders("leanings", clause)

    def gradients(self) -> str:
        parts = {
            "attention's rank correlation with gradients is {}": "tau_mean",
            "that of shuffled attention {}": "tau_shuffled",
        }
        return self._spans("table1_gradients", parts)

    def counterfactuals(self) -> str:
        parts = {"shuffling attention moves the output by {}": "permutation_delta"}
        parts["other attention with the same output can differ by {} of a possible 0.69"] = "adversary_jsd"
        return self._spans("counterfactuals", parts | {"its largest weight is {}": "max_attention"})

    def challenges(self) -> str:
        if "trained_adversary" in self.tables:
            parts = {"a trained adversary's attention differs by {}": "jsd", "its output by {}": "delta"}
            return self._spans("trained_adversary", parts)
        return self._spans("seed_variance", {"two seeds' attention differs by {} of a possible 0.69": "seed_jsd"})

    def erasure(self) -> str:
        def clause(rows: pd.DataFrame) -> str:
            changes = rows.set_index("ranking")["erasure"].dropna()
            names = [name for name in ("attention", *changes.nlargest(1).index, "random") if name in changes]
            said = _joined({f"{{}} by {method_name(name)}": f"{changes[name]:.3f}" for name in names})
            return f"deleting moves the output by {said}" if names else said

        return self._of_leaders("erasure", clause)

    def embedding(self) -> str:
        clauses = {}
        for task, rows in self.tables["temporal_table1"].groupby("task", sort=False):
            ends = rows[rows["prior"] == rows["prior"].max()].sort_values("lambda").iloc[[0, -1]].drop_duplicates()
            strengths = " to ".join(f"{strength:g}" for strength in ends["lambda"])
            rebuilt = " to ".join(map(cells.decimal, ends["reconstruction_r2"]))
            how = f"raising it from {strengths} takes the share that is rebuilt from" if len(ends) > 1 else ""
            clauses[task] = f"{how or f'at {strengths} the share that is rebuilt is'} {rebuilt}"
        return f"{LAMBDA}: f{_for_tasks(clauses)[1:]}"

    def prior(self) -> str:
        rows = self.tables["temporal_prior_test"].groupby("task", sort=False)
        said = "the prior's groups beat shuffled ones on {} of {}"
        return _for_tasks(
            {task: said.format(own["is_better"].sum(), counted(len(own), "measure")) for task, own in rows}
        )

    def cohort(self) -> str:
        def clause(row: cells.Row) -> str:
            parts = {"the test set has {} examples": "test", "{} patients": "test_patients"}
            return _joined({wording: cells.count(name)(row) for wording, name in parts.items()})

        sizes = self.tables.get("table3_cohorts", pd.DataFrame()).to_dict("records")
        last = self.tables["cohort_flow"].drop_duplicates("task", keep="last").to_dict("records")
        left = {row["task"]: f"{cells.count('remaining')(row)} {row['unit']} were left" for row in last}
        return _for_tasks(left | {row["task"]: clause(row) for row in sizes})

    def prediction(self) -> str:
        def clause(rows: pd.DataFrame) -> str:
            return _joined({"the ROC AUC is {}": cells.interval("roc_auc", 2)(rows.iloc[0])})

        return self._of_leaders("table2_scores", clause)

    def calibration(self) -> str:
        return self._spans("calibration", {"the mean risk is {}": "mean_risk", "the observed rate {}": "observed_rate"})

    def fairness(self) -> str:
        return self._spans("subgroups", {"the ROC AUC of its subgroups is {}": "roc_auc"})

    def classes(self) -> str:
        def clause(rows: pd.DataFrame) -> str:
            worst = (
                f"{row['roc_auc']:.2f}, for {label_name(row['label'])}"
                for _, row in rows.nsmallest(1, "roc_auc").iterrows()
            )
            return _joined(
                {"the lowest ROC AUC is {}": next(worst) if rows["roc_auc"].notna().any() else cells.MISSING}
            )

        return self._of_leaders("classes", clause)

    def training(self) -> str:
        networks = [record for model in self.results.models if model.first.is_seeded for record in model.records]
        if not (
            ended := [record["best_epoch"] == len(record["history"]) for record in networks if "best_epoch" in record]
        ):
            return "Each curve and each choice is by validation patients, and none by the test set."
        if not any(ended):
            return "Every network did best before its last epoch."
        return f"{sum(ended)} of {counted(len(ended), 'network')} did best in the last epoch, and may need more."
