"""TCGA's staged reports as an internal and an external table, divided by the hospital that sent the tissue.

python -m analysis.by_site DATA/tcga_pathology.csv.gz FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

SPACE = """tasks:
  late_stage:
    path: internal.parquet
    text: text
    labels: [late_stage]
    id: patient_id
    group: patient_id
    external: {other sites: external.parquet}
notes: {encoders: [projection], attention: [additive]}
challenge: {models: none}
"""


def main(source: str, target: str) -> None:
    reports = pd.read_csv(source, dtype={"site": str}, keep_default_na=False).query("late_stage != ''")
    sites = np.random.default_rng(0).permutation(sorted(set(reports["site"])))
    is_external, folder = reports["site"].isin(sites[: len(sites) // 4]), Path(target)
    folder.mkdir(exist_ok=True)
    reports[~is_external].to_parquet(folder / "internal.parquet")
    reports[is_external].to_parquet(folder / "external.parquet")
    (folder / "space.yaml").write_text(SPACE)
    print(f"{is_external.sum():,} of {len(reports):,} reports, from {len(sites) // 4} sites, are external.")


if __name__ == "__main__":
    main(*sys.argv[1:])
