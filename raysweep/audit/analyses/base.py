"""What an analysis declares."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from raysweep._util.columns import Row
from raysweep.audit.settings import SAMPLE_SETTINGS, Setting
from raysweep.models.capabilities import Capability

PROFILE = pa.list_(pa.float16())


@dataclass(frozen=True, kw_only=True)
class Analysis:
    run: Callable[..., Iterator[Row]]
    """Takes an `Encoded` and the settings, and gives a row a document."""
    needs: Capability
    columns: Sequence[pa.Field]
    """Its columns of `instances`."""
    unit_columns: Sequence[pa.Field] = ()
    """Those with a value for each unit. They are too large for a table, and stay in its parts."""
    listed: Mapping[str, Sequence[pa.Field]] = field(default_factory=dict)
    """Keys of a row that hold a list of records, each with a `label`, and those records' fields."""
    revision: int = 1
    """Raise this when a change alters its results."""
    settings: Sequence[Setting] = ()
    """They enter its id, as does `identity`."""
    identity: Callable[[Capability], dict[str, Any]] = lambda capabilities: {}
    switches: Sequence[Setting] = ()
    """Keys that say only whether it runs, and on what."""
    asked: Callable[[Mapping[str, Any], Capability, int], bool] | None = None
    """From the space's `audit`, the model's capabilities and the number of labels. By default, `analyses` lists it."""
    sampled: bool | Setting = False
    """Whether it keeps to the sample, or the switch that says so. Where that is None, a costly model's does."""
    in_looks: bool = False
    """Whether it goes on to more documents until its answers are known, and so has no fixed shards."""
    reads: str | None = None
    """The field of `Extras` that it cannot do without."""
    uses: Sequence[str] = ()
    """Those that it makes use of where they are given."""
    on_baselines: bool = True
    per_label: bool = True
    prefers_gpu: bool = False

    def chosen(self, audit: Mapping[str, Any], *, costly: bool) -> dict[str, Any]:
        """Its settings, from a space's `audit`."""
        sampled = audit[self.sampled.name] if isinstance(self.sampled, Setting) else self.sampled
        sampled = costly if sampled is None else sampled
        found = {setting.name: audit[setting.name] for setting in (*self.settings, *SAMPLE_SETTINGS * sampled)}
        return found | {"sampled": True} if sampled and self.sampled is not True else found


def profile(values: np.ndarray) -> np.ndarray:
    """`values` as shares of their largest, which float16 holds to three digits however long the document is."""
    return (values / (values.max() or 1)).astype(np.float16)
