"""What to show, as both the sweep and the report print it."""

import pandas as pd

from raysweep._cli.terminal import show_table
from raysweep.results.names import model_name
from raysweep.results.recommendations import by_recommendation
from raysweep.verdict.terms import LEAST_PATIENTS


def show_advice(advised: pd.DataFrame) -> None:
    if advised.empty:
        return
    rows, several = [], bool(advised.groupby("task")["label"].nunique().max() > 1)
    for row in by_recommendation(advised).itertuples():
        shares = (row.share, row.attention_share)
        figures = ("" if pd.isna(share) or row.patients < LEAST_PATIENTS else f"{share:.2f}" for share in shares)
        who = row.task + " (SYNTHETIC)" * row.synthetic, model_name(row.encoder, row.attention), *[row.label] * several
        rows.append([*who, row.seeds, row.recommendation, "" if pd.isna(row.holds_for) else row.holds_for, *figures])
    show_table(
        "What to show. A share is 0 at chance and 1 at the limit; here, the lowest over seeds and judged classes",
        ["Task", "Model", *["Label"] * several, "Seeds", "Show", "Predicted", "Its share", "Attention's"],
        rows,
    )
