"""The columns of the tables that follow from audits. Columns may be added, and never changed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raysweep._util.columns import BY_LABEL, COUNT, FLAG, FLOAT, TEXT, columns, label_column
from raysweep.audit.analyses import ANALYSES
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.analyses.drops import FIGURES
from raysweep.audit.analyses.explanations import EXPLAINED
from raysweep.store import migrate, schemas
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store

IDENTITY = [
    *columns(TEXT, "trial_id config_id task encoder attention"),
    ("seed", COUNT),
    ("synthetic", FLAG),
]
FOLD, TABLE = pa.field("fold", COUNT), pa.field("table", TEXT)

# Version 1.0's columns keep their places, for programs that take columns by number. Later ones follow.
_FIRST = """
max_attention gradient_tau gradient_p gradient_tau_through_attention gradient_tau_shuffled max_gradient
permutation_delta epsilon adversary_jsd adversary_bound adversary_delta adversary_predictions search_jsd search_delta
search_predictions logodds_jsd logodds_delta logodds_predictions capped_jsd capped_bound capped_delta unique
permutation_by_label evidence_precision sample_weight integrated_tau loo_tau attention_erasure
attention_comprehensiveness attention_sufficiency gradient_erasure gradient_comprehensiveness gradient_sufficiency
integrated_erasure integrated_comprehensiveness integrated_sufficiency loo_erasure loo_comprehensiveness loo_sufficiency
random_erasure random_comprehensiveness random_sufficiency tight_jsd tight_bound tight_delta
""".split()  # noqa: SIM905


def _measured(analyses: Iterable[Analysis]) -> list[pa.Field]:
    fields = (column for analysis in analyses for column in analysis.columns)
    return sorted(fields, key=lambda field: _FIRST.index(field.name) if field.name in _FIRST else len(_FIRST))


RISKS = pa.schema(columns(BY_LABEL, "risk risk_threshold"))
INSTANCES = pa.schema(
    [
        *IDENTITY,
        *columns(TEXT, "doc_id group_id"),
        ("tokens", COUNT),
        ("labels", pa.list_(pa.int8())),
        ("predictions", BY_LABEL),
        *_measured(ANALYSES.values()),
        FOLD,
        *RISKS,
    ]
)


_OF_A_LABEL = {
    label_column(column.name): getattr(column.type, "value_type", column.type)
    for column in _measured(analysis for analysis in ANALYSES.values() if analysis.per_label)
}
LABEL_INSTANCES = pa.schema(
    [
        *IDENTITY,
        *columns(TEXT, "doc_id group_id label"),
        ("tokens", COUNT),
        ("truth", pa.int8()),
        ("prediction", FLOAT),
        *_OF_A_LABEL.items(),
        *((name, FLOAT) for name in RISKS.names),
    ]
)

EXPLANATIONS = pa.schema([*IDENTITY, *columns(TEXT, "doc_id group_id label explanation"), *EXPLAINED[2:]])

_DROPPED = [("weight", FLOAT), *FIGURES, ("split", TEXT)]
DROPS = pa.schema([*IDENTITY, *columns(TEXT, "doc_id group_id label predicted method"), *_DROPPED])
LOOKED_AT = pa.schema(
    [
        *columns(COUNT, "document label place"),
        *columns(TEXT, "doc_id group_id method shard"),
        ("positive", FLAG),
        *_DROPPED,
    ]
)
"""The part that closes an audit in looks. A row's scores are at its `place` in its `shard`."""

PER_TOKEN = pa.schema(column for analysis in ANALYSES.values() for column in analysis.unit_columns)


_VERDICTS = pa.schema(
    [
        *columns(TEXT, "task encoder attention label question answer"),
        *columns(FLOAT, "estimate low high margin"),
        *columns(TEXT, "predicted judged reason"),
        ("seeds", COUNT),
        ("config_id", TEXT),
        ("synthetic", FLAG),
        ("rule", COUNT),
    ]
)

_LEADERBOARD = pa.schema(
    [
        *IDENTITY,
        *columns(TEXT, "label predicted method"),
        *columns(FLOAT, "share low high"),
        *columns(FLAG, "judged recommended"),
        *columns(FLOAT, "seconds passes replacement_share replacement_low replacement_high drop chance limit"),
        ("patients", COUNT),
        ("cross_fitted", FLAG),
        *columns(TEXT, "answer reason recommendation advice"),
        ("unexplained", COUNT),
    ]
)

_REASONS = columns(pa.list_(TEXT), "reason_codes")
_LATER = [*_REASONS, ("holds_for", TEXT), *columns(COUNT, "seeds_yes seeds_no")]
_ADVICE = "recommended", "recommendation", "advice"  # nothing is chosen by an external table
EXTERNAL_INSTANCES, EXTERNAL_VERDICTS, EXTERNAL_LEADERBOARD = (
    pa.schema([*(field for field in schema if field.name not in (*_ADVICE, *RISKS.names)), TABLE, *later])
    for schema, later in ((INSTANCES, RISKS), (_VERDICTS, _LATER), (_LEADERBOARD, _REASONS))
)
VERDICTS = pa.schema([*_VERDICTS, *_LATER])
_ADVISED = [*_LEADERBOARD, *_REASONS, ("advice_codes", pa.list_(TEXT))]
LEADERBOARD = pa.schema([*_ADVISED, *columns(FLOAT, "over_overlap over_overlap_low over_overlap_high")])
SUBGROUP_LEADERBOARD = pa.schema([*_ADVISED, *columns(TEXT, "subgroup level"), ("roc_auc", FLOAT)])
EMBEDDING_KEYS = ("patient_id", "hour", "time", "synthetic")


def embeddings_table(
    patients: pa.Table, lengths: np.ndarray, embeddings: np.ndarray, names: Sequence[str], synthetic: bool
) -> pa.Table:
    """One row for each of the `patients` and each hour, on the source's own clock, and a column for each dimension."""
    owners, elapsed = (
        patients.take(np.repeat(np.arange(len(lengths)), lengths)),
        np.concatenate([*map(np.arange, lengths)]),
    )
    hours, times = owners["first_hour"].to_numpy() + elapsed, owners["first_time"].to_numpy() + elapsed.astype("m8[h]")
    keys = owners["patient_id"], hours, times, np.full(len(embeddings), synthetic)
    return pa.table([*keys, *embeddings.T], names=[*EMBEDDING_KEYS, *names])


@dataclass(frozen=True)
class Judgement:
    kind: str
    """Of its parts."""
    field: str
    schema: pa.Schema

    def parts(self, manifest: Manifest) -> dict[str, str]:
        """By the id of the configuration or the trial that owns each."""
        return getattr(manifest, self.field)

    def rows(self, store: Store, part: str) -> pa.Table:
        """With any columns that have been added since they were stored."""
        rows = store.table(self.kind, part, "rows").to_pylist()
        return pa.Table.from_pylist([*map(migrate.judgement, rows)], self.schema)


JUDGEMENTS = {
    "verdicts": Judgement("verdict", "verdicts", schemas.VERDICTS),
    "leaderboard": Judgement("leaderboard", "leaderboards", schemas.LEADERBOARD),
    "subgroup_leaderboard": Judgement("leaderboard", "subgroup_leaderboards", SUBGROUP_LEADERBOARD),
    "external_verdicts": Judgement("verdict", "external_verdicts", schemas.EXTERNAL_VERDICTS),
    "external_leaderboard": Judgement("leaderboard", "external_leaderboards", schemas.EXTERNAL_LEADERBOARD),
}
