"""One test patient's variables by hours, under one of a model's explanations, for a notebook."""

from dataclasses import dataclass, field
from html import escape

import numpy as np
import pandas as pd

from raysweep.results.shading import shade


@dataclass(frozen=True)
class GridHighlights:
    """A notebook draws this with the patient's values. Printed or logged, it shows its caption alone."""

    caption: str
    values: pd.DataFrame = field(repr=False)
    """Variables by hours, NaN where nothing was measured."""
    weights: pd.Series = field(repr=False)
    """By `hour`, by `variable` or by both; under 0 where one speaks against the label."""
    method: str = "attention"

    def _repr_html_(self) -> str:
        levels, by_place = self.weights.index.names, self.weights.to_numpy()
        along = by_place.reshape(len(self.values.columns) if "hour" in levels else 1, -1).T
        shades, peak = np.broadcast_to(along, self.values.shape), self.weights.abs().max()
        header = "".join(f"<th>{hour}</th>" for hour in ["Hour", *self.values.columns] if self.values.shape[1] > 1)
        rows = (
            f"<tr><th>{escape(name)}</th>"
            + "".join(
                f'<td style="{shade(weight, peak)}">{escape(in_a_cell(value))}</td>'
                for value, weight in zip(values, weights, strict=True)
            )
            + "</tr>"
            for (name, values), weights in zip(self.values.iterrows(), shades, strict=True)
        )
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.caption)}</b></p>'
            f'<table style="font-size: 70%"><tr>{header}</tr>{"".join(rows)}</table></div>'
        )


def in_a_cell(value: float | str) -> str:
    return value if isinstance(value, str) else "" if np.isnan(value) else f"{value:.3g}"
