"""Do a model of columns and a model of series each put a planted variable first, on PhysioNet 2012?

python -m analysis.planted_variable DATA/physionet2012 FOLDER

The variable is noise, measured every fourth hour. At hour 14 it is raised in those who die, except in the control.
Each model is trained here, as its owner would have, and audited on patients that it has not seen.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingClassifier

import raysweep
from raysweep.data.sources.reader import Sources
from raysweep.space.load import Paths
from raysweep.space.tasks import PhysioNet2012

PLANTED, HOUR, RAISED_BY, TRAINING, SHOWN = "planted", 14, 2.5, 3000, 100
AUDIT = {"sample": 80}


class Gru(torch.nn.Module):
    """It has no attention. What was not measured is taken as the mean."""

    def __init__(self, variables: int = 38) -> None:
        super().__init__()
        self.mean, self.sd = (torch.nn.Parameter(torch.ones(variables), requires_grad=False) for _ in range(2))
        self.gru, self.head = torch.nn.GRU(2 * variables, 24, batch_first=True), torch.nn.Linear(24, 1)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        inputs = torch.cat([((values - self.mean) / self.sd).nan_to_num(0).clip(-5, 5), (~values.isnan()).float()], 2)
        return self.head(self.gru(inputs)[0].amax(dim=1))[:, 0].sigmoid()


def stays(data: Path, scratch: Path, raised_by: float) -> tuple[np.ndarray, list[str], np.ndarray]:
    """(patients, hours, variables), the variables' names, and who died."""
    task = PhysioNet2012(path="set-a.tar.gz", outcomes="Outcomes-a.txt", labels=["In-hospital_death"])
    cohort: Any = Sources(Paths(data / "space.yaml", data), scratch).read("mortality", task)
    died, planted = cohort.labels.to_numpy()[:, 0], np.full((*cohort.values.shape[:2], 1), np.nan, np.float32)
    planted[:, 2::4] = np.random.default_rng(0).normal(size=planted[:, 2::4].shape)
    planted[:, HOUR, 0] += raised_by * died
    return np.concatenate([cohort.values, planted], axis=2), [*cohort.variables, PLANTED], died


def of_columns(values: np.ndarray, names: list[str], died: np.ndarray, out: Path) -> None:
    hourly = pd.DataFrame(values.reshape(-1, len(names)), np.arange(len(values)).repeat(values.shape[1]), names)
    frame = hourly.groupby(level=0).agg({name: "max" if name == PLANTED else "last" for name in names})
    model = HistGradientBoostingClassifier(max_iter=40, max_depth=3).fit(frame[:TRAINING], died[:TRAINING])
    test = frame.assign(died=died, patient=frame.index)[TRAINING:]
    options: dict[str, Any] = {"label": "died", "group": "patient", "out": out, "overrides": {"audit": AUDIT}}
    results = raysweep.check(model, test, features=names, **options)
    flagged = np.stack(results.instances["predicted_positive"])[:, 0]
    rows = raysweep.predict(results.trials["trial_id"][0], test[flagged][:SHOWN], method="loo", model=model, out=out)
    show("Gradient boosting, by column", results, results.trials["trial_id"][0], rows)


def of_series(values: np.ndarray, names: list[str], died: np.ndarray, out: Path) -> None:
    torch.manual_seed(0)
    inputs, labels, model = torch.tensor(values[:TRAINING]), torch.tensor(died[:TRAINING]).float(), Gru(len(names))
    model.mean.copy_(torch.tensor(np.nanmean(values[:TRAINING], axis=(0, 1))))
    model.sd.copy_(torch.tensor(np.nanstd(values[:TRAINING], axis=(0, 1))).clip(1e-3))
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for batch in torch.cat([torch.randperm(TRAINING) for _ in range(10)]).split(100):
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy(model(inputs[batch]), labels[batch]).backward()
        optimiser.step()
    out.mkdir(parents=True, exist_ok=True)
    torch.save(model.state_dict(), out / "gru.pt")
    index = pd.MultiIndex.from_product([range(TRAINING, len(died)), range(values.shape[1])], names=["patient", "hour"])
    test = pd.DataFrame(values[TRAINING:].reshape(len(index), -1), index, names).reset_index()
    task = {"source": "hourly", "group": "patient", "time": "hour", "labels": ["died"], "variables": names}
    models = [{"function": "analysis.planted_variable:Gru", "weights": str(out / "gru.pt")}]
    results = raysweep.run(
        {"tasks": {"icu": task | {"models": models}}, "audit": AUDIT}, out, test.assign(died=died[test["patient"]])
    )
    for trial, by in results.trials.query("attention != 'own'")[["trial_id", "attention"]].to_numpy():
        own = results.instances.query("trial_id == @trial")
        flagged = own["group_id"][np.stack(own["predicted_positive"])[:, 0]].astype(int)[:SHOWN]
        rows = raysweep.predict(trial, test[test["patient"].isin(flagged)], method="loo", out=out)
        show(f"GRU, {by.removeprefix('own ')}", results, trial, rows)


def show(title: str, results: raysweep.Results, trial: str, rows: pd.DataFrame) -> None:
    """Which unit has the largest total support among flagged patients, and for how many of them it leads."""
    units = rows[["doc_id", "variables", "starts", "scores"]].explode(["variables", "starts", "scores"])
    units = units.astype({"scores": float}).reset_index(drop=True)
    units["unit"] = units["variables"] + (" at hour " + units["starts"].astype(str) if "cell" in title else "")
    first = units.groupby("unit")["scores"].sum().idxmax()
    leads = units.loc[units.groupby("doc_id")["scores"].idxmax(), "variables"].eq(PLANTED).mean()
    auc, advice = (table.set_index("trial_id").loc[trial] for table in (results.trials, results.recommendations))
    print(f"| {title} | {auc['roc_auc']:.2f} | {advice['recommendation']} | {first} | {leads:.0%} of {len(rows)} |")


def main(data: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, raised_by in {"planted": RAISED_BY, "control": 0}.items():
        print(
            f"\n{name}\n\n| Model | ROC AUC | Advice | First | The planted variable leads for |\n|---|---|---|---|---|"
        )
        everyone = stays(data, folder, raised_by)
        of_columns(*everyone, folder / f"{name}-columns")
        of_series(*everyone, folder / f"{name}-series")


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:3]))
