"""What the design promises of the code's shape, beyond the import rules in pyproject.toml."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raysweep
from tests.helpers import some
from tests.tables import clean_environment, command_line, tiny_space

ADDITIONS = {
    "models/pooled/encoders/squashed.py": (
        """
from raysweep.models.pooled.encoders.projection import Projection

class Squashed(Projection):
    def forward(self, embedded):
        return super().forward(embedded).map(lambda rows: rows.tanh())
""",
        '"squashed": EncoderKind("squashed:Squashed", "Squashed", reach=0)',
    ),
    "audit/analyses/heavy.py": (
        """
from raysweep._util.columns import COUNT, columns
from raysweep.audit.analyses.base import Analysis
from raysweep.audit.settings import Setting
from raysweep.models.capabilities import Capability

def rows(encoded, *, heavy_weight):
    return ({"heavy_units": int((document.attention >= heavy_weight).sum())} for document in encoded.documents)

ANALYSIS = Analysis(
    run=rows,
    needs=Capability.EXPOSE_ATTENTION,
    columns=columns(COUNT, "heavy_units"),
    settings=[Setting("heavy_weight", 0.5, ge=0)],
)
""",
        '"heavy": __import__("importlib").import_module(f"{__name__}.heavy").ANALYSIS',
    ),
    "audit/methods/opposite.py": (
        """
from raysweep.audit.methods.base import Method
from raysweep.models.capabilities import Capability

METHOD = Method(
    title="Least attended",
    scores=lambda sample: [1 / document.attention for document, _ in sample.pairs],
    needs=Capability.EXPOSE_ATTENTION,
)
""",
        '"opposite": __import__("importlib").import_module(f"{__name__}.opposite").METHOD',
    ),
}
KIND = """
from typing import ClassVar
import pyarrow as pa
from raysweep.families.costs import Cost
from raysweep.jobs.base import Trial

class Count(Trial):
    kind: str = "count"
    trial_id: str
    task: str
    counted: str
    tables: ClassVar = {"counts": pa.schema({"task": pa.string(), "documents": pa.int64()})}
    title: ClassVar = "a count"

    @classmethod
    def planned(cls, plan, store, attempted):
        return [cls(trial_id="count", task=name, counted=task.inputs_id) for name, task in plan.manifest.tasks.items()]

    def inputs(self, plan, store):
        return {"splits": lambda: store.arrays("tokens", self.counted, "corpus")["splits"]}

    def cost(self, plan):
        return Cost(1, 0, 0, 0)

    def run(self, context):
        context.store.put("trial", self.trial_id, {"documents": len(context.fetch("splits"))})
        return ()

    def rows(self, table, store, manifest):
        return pa.Table.from_pylist([self.outcome(store) | {"task": self.task}], self.tables[table])
"""
ADDITIONS["jobs/count.py"] = KIND, '"count": __import__("importlib").import_module(f"{__name__}.count").Count'


def test_an_encoder_an_analysis_a_method_and_a_kind_of_job_are_each_one_file_and_one_entry(tmp_path):
    space, out = tiny_space(tmp_path, notes={"attention": ["additive", "labelwise", "none"]}), tmp_path / "out"
    before = raysweep.run(space, out)
    package = shutil.copytree(Path(raysweep.__file__).parent, tmp_path / "raysweep")
    for file, (source, entry) in ADDITIONS.items():
        (package / file).write_text(source)
        table = (package / file).with_name("__init__.py")
        table.write_text(table.read_text().replace("\n}\n", f"\n    {entry},\n}}\n", 1))

    def command(*arguments):
        done = subprocess.run(
            command_line(*arguments, "--out", out),
            cwd=tmp_path,
            env=clean_environment(),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    changes = "--set", "notes.encoders=[projection, squashed]", "--set", "audit.heavy_weight=0"
    assert "trained 4" in command("tune", "--space", space, "--address", "none", *changes)
    assert set(pd.read_parquet(out / "trials").query("status == 'done'")["encoder"]) == {
        "bow",
        "projection",
        "squashed",
    }
    assert pd.read_parquet(out / "counts").to_numpy().tolist() == [["ward", 120]]
    assert set(pd.read_parquet(out / "verdicts")["encoder"]) == {"projection", "squashed"}
    rows = pd.read_parquet(out / "instances")
    without_attention = rows.query("attention == 'none'")
    assert len(without_attention) == 3 * 16
    assert without_attention[["heavy_units", "opposite_erasure"]].map(pd.isna).map(np.all).all(axis=None)
    rows, by_label = rows.query("attention != 'none'"), pd.read_parquet(out / "label_instances")
    assert len(rows) == 2 * len(by_label) == 4 * 16
    for found in (rows, by_label):
        assert (found["heavy_units"] == found["tokens"]).all()
    # The projection was audited before the method was added, and again for it.
    assert rows["opposite_tau"].str[0].tolist() == pytest.approx([-1] * len(rows))
    assert by_label["opposite_erasure"].mean() < by_label["attention_erasure"].mean()
    same = rows.query("encoder == 'projection'").merge(before.instances, on=["trial_id", "doc_id"])
    assert len(same) == 2 * 16
    assert same["attention_erasure_x"].str[0].tolist() == pytest.approx(
        same["attention_erasure_y"].str[0].tolist(), abs=1e-6
    )
    assert "opposite" in set(pd.read_parquet(out / "leaderboard").query("encoder == 'squashed'")["method"])
    command("report")
    assert re.search("Squashed, additive attention.* · [Ll]east attended", (out / "report/papers.html").read_text())


def kinds_tested(source):
    """Lines that compare a model's family, form, units or encoder with a name, or ask whether it is imported."""

    def is_named(node):
        return isinstance(node, ast.Constant | ast.Tuple) or getattr(node, "id", "").isupper()

    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare):
            attributes = {getattr(side, "attr", None) for side in (node.left, *node.comparators)}
            if attributes & {"family", "form", "by", "encoder"} and any(map(is_named, (node.left, *node.comparators))):
                yield node.lineno
        elif isinstance(node, ast.If | ast.IfExp) and getattr(node.test, "attr", None) in ("imported", "hours"):
            yield node.lineno


def test_nothing_above_the_families_tests_a_models_kind():
    assert [*kinds_tested('if card.family == "llm": x = 1 if task.hours else 2')] == [1, 1]
    package = Path(raysweep.__file__).parent
    folders = ("jobs", "sweep", "results", "report", "inference", "_cli")
    above = [*package.glob("*.py"), *(path for folder in folders for path in (package / folder).rglob("*.py"))]
    assert [f"{path.name}:{line}" for path in some(above) for line in kinds_tested(path.read_text())] == []


def loaded_by(script):
    code = f"import sys\n{script}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_importing_the_package_costs_nothing():
    assert loaded_by("import raysweep") & {"raysweep", "numpy", "pandas", "pydantic"} == {"raysweep"}


def test_predicting_loads_nothing_that_only_fitting_needs(swept):
    trial = raysweep.open_results(swept[1]).trials.query("encoder == 'projection'")["trial_id"].iloc[0]
    script = f"import raysweep; raysweep.load({trial!r}, {str(swept[1])!r}).predict('a plan')"
    assert loaded_by(script) & {"torch", "sklearn", "scipy.stats", "duckdb", "ray"} == {"torch"}


def test_planning_and_reading_results_load_no_model(swept, tmp_path):
    space, out = swept[0], shutil.copytree(swept[1], tmp_path / "out")
    script = f"""
import raysweep.report.build, raysweep.space.load as load, raysweep.sweep.run as run, raysweep.jobs as kinds
space, path = load.load_space({str(space)!r})
with run.planned_sweep(space, load.Paths(path, None), {str(out)!r}) as sweep:
    assert len(kinds.estimates(sweep.plan, sweep.existing)) == 40
results = raysweep.open_results({str(out)!r})
row = results.instances.dropna(subset="max_attention").iloc[0]
assert results.show(row.trial_id, row.doc_id).text
"""
    assert loaded_by(script) & {"pydantic", "torch", "spacy", "ray", "optuna"} == {"pydantic"}
