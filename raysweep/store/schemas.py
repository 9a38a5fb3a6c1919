"""The columns of the tables that follow from audits. Columns may be added, and never changed."""

import pyarrow as pa

from raysweep._util.columns import BY_LABEL, COUNT, FLAG, FLOAT, TEXT, columns, label_column
from raysweep.audit.analyses import ANALYSES
from raysweep.audit.analyses.explanations import EXPLAINED

IDENTITY = [
    *columns(TEXT, "trial_id config_id task encoder attention"),
    ("seed", COUNT),
    ("synthetic", FLAG),
]


_MEASURED = [column for analysis in ANALYSES.values() for column in analysis.columns]
# Where version 1.0 has it, for programs that take columns by their place.
_MEASURED.insert(
    _MEASURED.index(*ANALYSES["unique"].columns), _MEASURED.pop(_MEASURED.index(ANALYSES["permutation"].columns[1]))
)
INSTANCES = pa.schema(
    [
        *IDENTITY,
        *columns(TEXT, "doc_id group_id"),
        ("tokens", COUNT),
        ("labels", pa.list_(pa.int8())),
        ("predictions", BY_LABEL),
        *_MEASURED,
    ]
)


_OF_A_LABEL = {
    label_column(column.name): getattr(column.type, "value_type", column.type)
    for analysis in ANALYSES.values()
    for column in analysis.columns
    if analysis.per_label
}
LABEL_INSTANCES = pa.schema(
    [
        *IDENTITY,
        *columns(TEXT, "doc_id group_id label"),
        ("tokens", COUNT),
        ("truth", pa.int8()),
        ("prediction", FLOAT),
        *_OF_A_LABEL.items(),
    ]
)

EXPLANATIONS = pa.schema([*IDENTITY, *columns(TEXT, "doc_id group_id label explanation"), *EXPLAINED[2:]])

PER_TOKEN = pa.schema(column for analysis in ANALYSES.values() for column in analysis.unit_columns)


VERDICTS = pa.schema(
    [
        *columns(TEXT, "task encoder attention label question answer"),
        *columns(FLOAT, "estimate low high margin"),
        *columns(TEXT, "predicted judged reason"),
        ("seeds", COUNT),
        ("config_id", TEXT),
        ("synthetic", FLAG),
    ]
)

EMBEDDING_KEYS = ("patient_id", "hour", "time", "synthetic")
