"""How much of the notes a user's model read, and how much of its attention is not on them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from raysweep.report.exhibits.base import MISSING, MODEL_COLUMNS, Table, count, table
from raysweep.results.stored import SweepResults


def reading_tables(results: SweepResults) -> Iterator[Table]:
    rows = [
        model.who
        | {key: record[key] for key in ("cut_documents", "unseen_share")}
        | {"special_attention": model.column("special_attention").mean() if model.has("special_attention") else np.nan}
        | {"gap": np.nan if model.first.gap is None else model.first.gap}
        for model in results.models
        if "unseen_share" in (record := results.store.record(*model.first.units_part(model.task)))
    ]
    if rows:
        yield table(
            "reading",
            "What each model read",
            "A model explains only the text that it was given. Special tokens, such as [CLS] and [SEP], and a prompt's "
            "own words are never removed or shown: highlights divide the attention that is left. Their share is a mean "
            "over test notes. The gap is the largest difference in probability between the model as it was audited and "
            "as it runs by itself, on the shortest, a typical and the longest note, whole and with words deleted.",
            pd.DataFrame(rows),
            MODEL_COLUMNS
            | {
                "Notes cut": lambda row: count(row.cut_documents),
                "Words never seen": lambda row: _percent(row.unseen_share),
                "Attention not on the note": lambda row: _percent(row.special_attention),
                "Gap": lambda row: MISSING if pd.isna(row.gap) else f"{row.gap:.2g}",
            },
            counts=("cut_documents",),
        )


def _percent(share: float) -> str:
    return MISSING if pd.isna(share) else f"{share:.1%}"
