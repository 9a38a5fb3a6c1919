"""Audits that are written by hand."""

import numpy as np

from raysweep.models.capabilities import Capability
from raysweep.verdict.answers import Patients
from raysweep.verdict.audited import COLUMNS, Audited
from raysweep.verdict.bootstrap import Bootstrap
from raysweep.verdict.looks import Looks, Pool
from raysweep.verdict.questions import obstacle
from raysweep.verdict.shares import Drops

PASSES = {"attention": 1, "contribution": 1, "gradient": 2, "integrated": 32, "random": 0, "signed attention": 1}


def findings(seeds=3, size=600, noise=0.0, replaced=None, drops=None, margin=0.5, cap=None, covered=None, **changes):
    """A model that passes everything. A value is one number, (for negatives, for positives), or an array."""
    positive, rng = np.arange(size) % 10 < 3, np.random.default_rng(0)

    def spread(value):
        return (value if isinstance(value, np.ndarray) else np.broadcast_to(value, 2)[positive.astype(int)]).astype(
            float
        )

    values = {"log_odds": (-2, 2), "calibration_slope": 1, "predicted_positive": (0, 1), "cross_fitted": 0}
    values |= {"calibrated_permutation": 0.3, "calibrated_unique": 1, "evidence_precision": 0.9} | changes
    columns = {name: spread(values[name]) for name in COLUMNS}
    by_method = {"attention": 0.5, "chance": 0.1, "limit": 0.6} | (drops or {})

    def of(method):
        jitter = rng.normal(0, noise, size) * (method not in ("chance", "limit"))
        deleted, swapped = (
            spread(given[method]) + jitter - jitter.mean() for given in (by_method, by_method | (replaced or {}))
        )
        return Drops(deleted, swapped, spread(PASSES.get(method, np.nan)), spread(0), spread(0))

    supplied = {name: np.arange(size) < (covered or size) for name in by_method.keys() - {*PASSES, "chance", "limit"}}
    pool = Pool(patients=np.arange(size), positive=positive, test_documents=size, cap=cap, covered=supplied)
    auc = Bootstrap(pool.patients, 1, rng).roc_auc(positive.astype(int), columns["log_odds"][None])
    why = obstacle(auc, Patients(size), columns["calibration_slope"], columns["cross_fitted"])
    apart = np.ones((seeds * (seeds - 1) // 2, size))
    return Audited(
        labels=positive[:, None].astype(int),
        patients=pool.patients,
        columns={name: np.tile(column, (seeds, 1))[..., None] for name, column in columns.items()},
        looks=[{0: Looks(pool, {method: of(method) for method in by_method}, margin, why)}] * seeds,
        uniform=np.zeros((seeds, size, 1)),
        seed_jsd={None: np.stack([0.1 * apart, 0.5 * apart])},
        capabilities=~Capability.REWORD,
    )
