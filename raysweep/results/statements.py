"""Generated text: how many statements were traced and citations used, and one output beside its source."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from raysweep.errors import InputError, counted, listed
from raysweep.evidence.tracing import FROM_THE_SOURCE, USED
from raysweep.jobs.statements import TRACED, StatementAudit
from raysweep.results.coverage import exact_interval
from raysweep.results.highlights import TEMPLATES
from raysweep.store.entries import TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store

NOT_TRUTH = "A source does not make a statement true: one that contradicts its source draws on it just as much."
PROXY = "If another model wrote these outputs, this one only stands in for it, and the result is a proxy."
ENTAILED = 0.5
_WHO = ["task", "encoder", "attention", "config_id", "trial_id", "synthetic"]
FIGURES = ["patients", "visits", "statements", "traced", "citations", "used", "checked", "doubted"]
FIGURES += ["cited", "sound", "sound_low", "sound_high"]


def caveat_for(task: TaskEntry) -> str:
    return NOT_TRUTH if task.writes else f"{NOT_TRUTH} {PROXY}"


def summary(statements: pd.DataFrame) -> pd.DataFrame:
    """One row a model. `traced`, `used` and `doubted` are shares of the counts before them.

    `cited` is the share of statements with a citation. `sound` is that of those whose citations were all used, as a
    mean over patients, so that neither repeating a citation nor one long note can sway it.
    """

    def figures(rows: pd.DataFrame) -> list[float]:
        citations, support = rows["citations"].explode().dropna(), rows["support"].dropna()
        sizes = rows["group_id"].nunique(), rows["doc_id"].nunique()
        shares = rows["status"] == FROM_THE_SOURCE, citations == USED, support < ENTAILED
        cited = rows[rows["citations"].map(len) > 0]
        sound = cited["citations"].map({USED}.issuperset).astype(float).groupby(cited["group_id"]).mean()
        # This takes each patient for all or nothing, which is the most that they could vary.
        interval = exact_interval(sound.sum(), len(sound)) if len(sound) else (np.nan, np.nan)
        return [
            *sizes,
            *(figure for share in shares for figure in (len(share), share.mean() if len(share) else np.nan)),
            *(len(cited) / len(rows), sound.mean(), *interval),
        ]

    rows = [[*who, *figures(own)] for who, own in statements.groupby(_WHO, sort=False)]
    return pd.DataFrame(rows, columns=[*_WHO, *FIGURES])


def texts_of(audit: StatementAudit, store: Store, manifest: Manifest) -> pd.DataFrame:
    """The `doc_id`, `group_id`, `source` and `output` of each visit that has been traced, by its place."""
    cohort_id, traced = manifest.task(audit.task).cohort_id, audit.traced("visits", store, manifest).to_pandas()
    tables = ("test", ["doc_id", "group_id"]), ("texts", ["source", "output"])
    texts = pd.concat([store.table("cohort", cohort_id, *table).to_pandas() for table in tables], axis=1)
    texts = texts.iloc[traced["document"]]
    return texts.assign(output=traced["output"].to_numpy()) if manifest.task(audit.task).writes else texts


@dataclass(frozen=True)
class Traced:
    """A notebook draws the output beside its source, word for word. Printed or logged, it shows its caption alone."""

    caption: str
    source: str = field(repr=False)
    output: str = field(repr=False)
    statements: pd.DataFrame = field(repr=False)
    """Its rows, as in the table of that name."""

    @classmethod
    def of(cls, title: str, task: TaskEntry, source: str, output: str, rows: pd.DataFrame) -> "Traced":
        rows = rows.reindex(columns=TRACED.names).reset_index(drop=True)
        marked = f"{title} (SYNTHETIC DATA)" if task.synthetic else title
        return cls(f"{marked}. {counted_in(rows)} {caveat_for(task)}", source, output, rows)

    @classmethod
    def stored(cls, audit: StatementAudit, store: Store, manifest: Manifest, doc_id: str) -> "Traced":
        if (visit := texts_of(audit, store, manifest).query("doc_id == @doc_id")).empty:
            raise InputError(f"No traced visit of {audit.task} has this doc_id. Take one from `statements`.")
        rows = audit.traced("rows", store, manifest).to_pandas().query("document == @visit.index[0]")
        source, output = visit[["source", "output"]].iloc[0]
        return cls.of(audit.title, manifest.task(audit.task), source, output, rows)

    def _repr_html_(self) -> str:
        rows = self.statements.to_dict("records")
        statements = [
            (self.output[row["start"] : row["end"]], bool(len(row["source_starts"])), in_words(row)) for row in rows
        ]
        drawn = {"caption": self.caption, "statements": statements, "passages": list(self._passages())}
        return TEMPLATES.get_template("traced.html").render(drawn)

    def _passages(self) -> Iterator[tuple[str, list[int]]]:
        """The source in runs, each with the numbers of the statements that drew on it."""
        starts = self.statements["source_starts"]
        edges = {0, len(self.source), *starts.explode().dropna(), *self.statements["source_ends"].explode().dropna()}
        for start, end in pairwise(sorted(edges)):
            yield self.source[start:end], [number for number, its in enumerate(starts, start=1) if start in its]


def counted_in(rows: pd.DataFrame) -> str:
    """Of one output."""
    return (
        f"A source was found for {(rows['status'] == FROM_THE_SOURCE).sum()} of its {counted(len(rows), 'statement')}."
    )


def in_words(row: dict[Any, Any]) -> str:
    """What is to be read with one statement."""
    said = [f"{row['status'].capitalize()}."]
    if answers := list(row["citations"]):
        idle = [str(place) for place, answer in enumerate(answers, start=1) if answer != USED]
        several = f"Of its {len(answers)} citations, " + (
            f"not used: number {listed(idle)}." if idle else "all were used."
        )
        said.append(several if len(answers) > 1 else f"Its citation was {answers[0]}.")
    if pd.notna(row["support"]):
        follows = "doubts" if row["support"] < ENTAILED else "raises no doubt"
        said.append(f"The entailment model {follows} that it follows from that ({row['support']:.2f}), as advice only.")
    return " ".join(said)
