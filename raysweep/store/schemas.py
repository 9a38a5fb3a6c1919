"""The declared columns of everything that users open with pandas. Columns may be added, and never changed."""

import pyarrow as pa

from raysweep.label_rows import label_column


def _fields(kind: pa.DataType, names: str) -> list[pa.Field]:
    return [pa.field(name, kind) for name in names.split()]


_TEXT, _COUNT, _NUMBER, _NUMBERS = pa.string(), pa.int64(), pa.float64(), pa.list_(pa.float64())

_CLASSIFIER = [
    *_fields(_TEXT, "trial_id config_id task encoder attention"),
    pa.field("seed", _COUNT),
    pa.field("synthetic", pa.bool_()),
]

TRIALS = pa.schema(
    [
        *_CLASSIFIER,
        *_fields(_TEXT, "cohort_id status error"),
        *_fields(_NUMBER, "roc_auc pr_auc brier validation_roc_auc"),
        pa.field("best_epoch", _COUNT),
        pa.field("seconds", _NUMBER),
        *_fields(_TEXT, "device node settings"),
    ]
)

INSTANCES = pa.schema(
    [
        *_CLASSIFIER,
        *_fields(_TEXT, "doc_id group_id"),
        pa.field("tokens", _COUNT),
        pa.field("labels", pa.list_(pa.int8())),
        pa.field("predictions", _NUMBERS),
        *_fields(_NUMBER, "max_attention"),
        *_fields(_NUMBER, "gradient_tau gradient_p gradient_tau_through_attention gradient_tau_shuffled max_gradient"),
        *_fields(_NUMBER, "permutation_delta"),
        *_fields(_NUMBER, "epsilon adversary_jsd adversary_bound adversary_delta"),
        pa.field("adversary_predictions", _NUMBERS),
        *_fields(_NUMBER, "search_jsd search_delta"),
        pa.field("search_predictions", _NUMBERS),
        *_fields(_NUMBER, "logodds_jsd logodds_delta"),
        pa.field("logodds_predictions", _NUMBERS),
        *_fields(_NUMBER, "capped_jsd capped_bound capped_delta"),
        pa.field("unique", pa.list_(pa.bool_())),
        *_fields(_NUMBERS, "permutation_by_label evidence_precision sample_weight integrated_tau loo_tau"),
        *(
            pa.field(f"{ranking}_{measure}", _NUMBERS)
            for ranking in ("attention", "gradient", "integrated", "loo", "random")
            for measure in ("erasure", "comprehensiveness", "sufficiency")
        ),
        *_fields(_NUMBER, "tight_jsd tight_bound tight_delta"),
    ]
)

_MEASURED = INSTANCES.names[INSTANCES.names.index("max_attention") :]

LABEL_INSTANCES = pa.schema(
    [
        *_CLASSIFIER,
        *_fields(_TEXT, "doc_id group_id label"),
        pa.field("tokens", _COUNT),
        pa.field("truth", pa.int8()),
        pa.field("prediction", _NUMBER),
        *(
            pa.field(label_column(field.name), getattr(field.type, "value_type", field.type))
            for field in map(INSTANCES.field, _MEASURED)
            if not field.name.startswith(("tight", "permutation_by"))
        ),
    ]
)

_ERASED = [
    pa.field(f"{ranking}{measure}", _NUMBER)
    for ranking in ("", "attention_", "random_")
    for measure in ("erasure", "comprehensiveness", "sufficiency")
]
EXPLAINED = [*_fields(_COUNT, "label explanation"), pa.field("tau", _NUMBER), *_ERASED]
EXPLANATIONS = pa.schema([*_CLASSIFIER, *_fields(_TEXT, "doc_id group_id label explanation"), *EXPLAINED[2:]])

# These are too large for a table, and stay in the analyses' parts.
PER_TOKEN = pa.schema(
    [
        *_fields(pa.list_(pa.float16()), "attention_profile gradient_profile"),
        *_fields(pa.list_(pa.int32()), "adversary_positions search_positions"),
        *_fields(pa.list_(pa.float32()), "adversary_weights search_weights"),
    ]
)

TEMPORAL = pa.schema(
    [
        *_fields(_TEXT, "trial_id config_id task prior"),
        pa.field("lambda", _NUMBER),
        pa.field("fold", _COUNT),
        pa.field("synthetic", pa.bool_()),
        *_fields(_TEXT, "series_id status error"),
        *_fields(_NUMBER, "reconstruction_r2 measured_r2 observer_r2 prior_mass encoder_mass largest_share"),
        pa.field("distinct_variables", _COUNT),
        *_fields(_NUMBER, "complexity fit description_length probe_roc_auc"),
        pa.field("best_epoch", _COUNT),
        pa.field("seconds", _NUMBER),
        *_fields(_TEXT, "device node settings"),
    ]
)

CONTROLS = TEMPORAL.append(pa.field("inputs_probe_roc_auc", _NUMBER))

SEARCHES = pa.schema(
    [
        *_fields(_TEXT, "search_id task encoder attention prior"),
        pa.field("synthetic", pa.bool_()),
        pa.field("number", _COUNT),
        *_fields(_TEXT, "status values"),
        *_fields(_COUNT, "epochs max_epochs"),
        *_fields(_NUMBER, "seconds validation_roc_auc validation_reconstruction validation_description_length"),
        pa.field("chosen", pa.bool_()),
    ]
)

CHALLENGES = pa.schema(
    [
        *_CLASSIFIER,
        *_fields(_TEXT, "target_id test weights status error"),
        *_fields(_NUMBER, "lambda roc_auc pr_auc delta jsd validation_delta validation_jsd seconds"),
        *_fields(_TEXT, "device node"),
    ]
)

VERDICTS = pa.schema(
    [
        *_fields(_TEXT, "task encoder attention label question answer"),
        *_fields(_NUMBER, "estimate low high margin"),
        *_fields(_TEXT, "predicted judged reason"),
        pa.field("seeds", _COUNT),
        pa.field("config_id", _TEXT),
        pa.field("synthetic", pa.bool_()),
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
