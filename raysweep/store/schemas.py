"""The declared columns of everything that users open with pandas. Columns may be added, and never changed."""

import pyarrow as pa

from raysweep._util.columns import BY_LABEL, COUNT, FLAG, FLOAT, TEXT, columns, label_column
from raysweep.audit.analyses import ANALYSES
from raysweep.audit.analyses.explanations import EXPLAINED

_CLASSIFIER = [
    *columns(TEXT, "trial_id config_id task encoder attention"),
    ("seed", COUNT),
    ("synthetic", FLAG),
]

TRIALS = pa.schema(
    [
        *_CLASSIFIER,
        *columns(TEXT, "cohort_id status error"),
        *columns(FLOAT, "roc_auc pr_auc brier validation_roc_auc"),
        ("best_epoch", COUNT),
        ("seconds", FLOAT),
        *columns(TEXT, "device node settings"),
    ]
)

_MEASURED = [column for analysis in ANALYSES.values() for column in analysis.columns]
# Where version 1.0 has it, for programs that take columns by their place.
_MEASURED.insert(
    _MEASURED.index(*ANALYSES["unique"].columns), _MEASURED.pop(_MEASURED.index(ANALYSES["permutation"].columns[1]))
)
INSTANCES = pa.schema(
    [
        *_CLASSIFIER,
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
        *_CLASSIFIER,
        *columns(TEXT, "doc_id group_id label"),
        ("tokens", COUNT),
        ("truth", pa.int8()),
        ("prediction", FLOAT),
        *_OF_A_LABEL.items(),
    ]
)

EXPLANATIONS = pa.schema([*_CLASSIFIER, *columns(TEXT, "doc_id group_id label explanation"), *EXPLAINED[2:]])

PER_TOKEN = pa.schema(column for analysis in ANALYSES.values() for column in analysis.unit_columns)

TEMPORAL = pa.schema(
    [
        *columns(TEXT, "trial_id config_id task prior"),
        ("lambda", FLOAT),
        ("fold", COUNT),
        ("synthetic", FLAG),
        *columns(TEXT, "series_id status error"),
        *columns(FLOAT, "reconstruction_r2 measured_r2 observer_r2 prior_mass encoder_mass largest_share"),
        ("distinct_variables", COUNT),
        *columns(FLOAT, "complexity fit description_length probe_roc_auc"),
        ("best_epoch", COUNT),
        ("seconds", FLOAT),
        *columns(TEXT, "device node settings"),
    ]
)

CONTROLS = TEMPORAL.append(pa.field("inputs_probe_roc_auc", FLOAT))

SEARCHES = pa.schema(
    [
        *columns(TEXT, "search_id task encoder attention prior"),
        ("synthetic", FLAG),
        ("number", COUNT),
        *columns(TEXT, "status values"),
        *columns(COUNT, "epochs max_epochs"),
        *columns(FLOAT, "seconds validation_roc_auc validation_reconstruction validation_description_length"),
        ("chosen", FLAG),
    ]
)

CHALLENGES = pa.schema(
    [
        *_CLASSIFIER,
        *columns(TEXT, "target_id test weights status error"),
        *columns(FLOAT, "lambda roc_auc pr_auc delta jsd validation_delta validation_jsd seconds"),
        *columns(TEXT, "device node"),
    ]
)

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

TABLES = {
    "trials": TRIALS,
    "instances": INSTANCES,
    "label_instances": LABEL_INSTANCES,
    "explanations": EXPLANATIONS,
    "temporal": TEMPORAL,
    "controls": CONTROLS,
    "searches": SEARCHES,
    "challenges": CHALLENGES,
    "verdicts": VERDICTS,
}
