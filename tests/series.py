"""Small records of events, whose label is decided by one value."""

import numpy as np
import pandas as pd

HOURS = 8
TASK = {"source": "events", "group": "patient", "time": "hour", "labels": ["died"], "max_hours": HOURS}


def events(patients=40, seed=0):
    """Those who die have one lactate of 9. `marker` peaks at another hour, in everyone."""
    rng, rows = np.random.default_rng(seed), []
    for patient in range(patients):
        spike, peak = rng.choice(HOURS, 2, replace=False)
        rows.append((patient, np.nan, "age", 40 + patient % 37))
        for hour in range(HOURS + 2):
            rows += [
                (patient, hour + 0.25, "lactate", 9 if patient % 2 and hour == spike else round(rng.uniform(1, 2), 2))
            ]
            rows += [(patient, hour + 0.5, "marker", float(hour == peak))]
            rows += [
                (patient, hour + 0.75, name, rng.integers(60, 99)) for name in ("pulse", "sodium") if rng.random() < 0.5
            ]
    frame = pd.DataFrame(rows, columns=["patient", "hour", "variable", "value"])
    return frame.assign(died=frame["patient"] % 2, patient=frame["patient"] + 100)
