"""Audits that are written by hand."""

import numpy as np

from raysweep.models.capabilities import Capability
from raysweep.verdict.audited import COLUMNS, Audited, Drops

PASSES = {"attention": 1, "contribution": 1, "gradient": 2, "integrated": 32, "random": 0}


def findings(seeds=3, size=200, noise=0.0, replaced=None, drops=None, **changes):
    """A model that passes everything. A value is one number, (for negatives, for positives), or an array."""
    positive, rng = np.arange(size) % 10 < 3, np.random.default_rng(0)

    def spread(value):
        each = value if isinstance(value, np.ndarray) else np.broadcast_to(value, 2)[positive.astype(int)]
        return np.tile(each.astype(float), (seeds, 1))

    values = {"log_odds": (-2, 2), "calibration_slope": 1, "predicted_positive": (0, 1), "cross_fitted": 0}
    values |= {"calibrated_permutation": 0.3, "calibrated_unique": 1, "evidence_precision": 0.9} | changes
    by_method = {"attention": 0.5, "chance": 0.1, "limit": 0.6} | (drops or {})

    def of(method):
        jitter = rng.normal(0, noise, size) * (method not in ("chance", "limit"))
        deleted, swapped = (
            spread(given[method]) + jitter - jitter.mean() for given in (by_method, by_method | (replaced or {}))
        )
        return Drops(
            spread(values.get("weight", 1)), deleted, swapped, spread(PASSES.get(method, np.nan)), spread(0), spread(0)
        )

    apart = np.ones((seeds, seeds, size)) - np.eye(seeds)[..., None]
    return Audited(
        labels=positive[:, None].astype(int),
        patients=np.arange(size),
        columns={name: spread(values[name])[..., None] for name in COLUMNS},
        drops={0: {method: of(method) for method in by_method}},
        uniform=np.zeros((seeds, size, 1)),
        seed_jsd={None: np.stack([0.1 * apart, 0.5 * apart])},
        capabilities=~Capability.REWORD,
    )
