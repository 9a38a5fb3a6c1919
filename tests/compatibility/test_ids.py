"""Stored results are found by these ids. A change here strands them, so it must be a deliberate new revision."""

import json
import tarfile
from pathlib import Path

import pytest
import safetensors.torch
import torch

from raysweep.jobs.challenge import diagnostic_under, first_challenges
from raysweep.jobs.embedding import Embedding
from raysweep.jobs.search import Search
from raysweep.space.load import Paths, load_space
from raysweep.sweep.plan import make_plan
from tests.helpers import small_network
from tests.tables import tiny_space

PINNED = json.loads((Path(__file__).parent / "ids.json").read_text())


def plan_of(space, *overrides):
    """With the defaults that these ids were first given under."""
    loaded, path = load_space(str(space), ["notes.tokens=paper", *overrides])
    if not loaded.notes.vector_file:
        loaded, _ = load_space(str(space), ["notes.tokens=paper", "notes.vectors=null", *overrides])
    return make_plan(loaded, Paths(path, None), path.parent)


def of_trial(trial):
    return {"config": trial.config_id, "trial": trial.trial_id} | {
        name: analysis.analysis_id for name, analysis in trial.analyses.items()
    }


def of_imported(trial):
    return {"model": trial.imported.model_id, "pieces": trial.imported.pieces_id} | of_trial(trial)


def transformer(folder, **keys):
    """Its files are written by hand, as a library's would hold that library's version."""
    (bert := folder / "bert").mkdir()
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "septic"]
    network = small_network(len(pieces))
    sizes = "vocab_size hidden_size intermediate_size num_attention_heads num_hidden_layers max_position_embeddings"
    config = {"model_type": "bert"} | {name: getattr(network.config, name) for name in sizes.split()}
    (bert / "config.json").write_text(json.dumps(config))
    (bert / "vocab.txt").write_text("\n".join(pieces))
    weights = {name: torch.full(value.shape, 0.5) for name, value in network.named_parameters()}
    safetensors.torch.save_file(weights, bert / "model.safetensors")
    space = tiny_space(folder, notes={"encoders": [{"transformer": "bert", "window": 16} | keys]})
    return of_imported(plan_of(space).manifest.cards[-1])


def released_inputs(folder):
    with tarfile.open(Path(__file__).parent / "format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return plan_of(folder / "space.yaml").manifest


def custom_model(folder):
    return of_imported(released_inputs(folder).cards[-1])


def autoencoders(folder):
    manifest = released_inputs(folder)
    (search,) = manifest.of(Search)
    found = {"search": search.search_id, "candidate": search.trial(1, {"lambda": 2.0}).trial_id}
    return found | {trial.title: trial.trial_id for trial in manifest.of(Embedding)}


def word_vectors(folder):
    (folder / "vectors.txt").write_bytes(b"septic 1 2 3\nplan 0 1 0\n")
    manifest = plan_of(tiny_space(folder, notes={"vectors": "vectors.txt"})).manifest
    return {"vectors": manifest.tasks["ward"].vectors_id} | of_trial(manifest.cards[-1])


def search(folder):
    space = tiny_space(folder, notes={"search": {"ranges": {"learning_rate": {"low": 1e-4, "high": 0.1}}}})
    (found,) = plan_of(space).manifest.of(Search)
    return {"search": found.search_id, "candidate": found.trial(1, {"learning_rate": 0.01}).trial_id}


def challenges(folder):
    plan = plan_of(tiny_space(folder, challenge={"lambda_adversary": [0, 0.5]}))
    trials = list(first_challenges(plan.manifest.cards[-1], plan.space.challenge))
    return {trial.title: trial.trial_id for trial in (*trials, diagnostic_under(trials[1]))}


def mimic(folder):
    tasks = {name: {"source": "mimic", "cohort": name} for name in ("phenotyping", "sepsis")}
    space = tiny_space(folder, tasks=tasks, hospital={"patients": 450}, audit={"tight_bound": True})
    manifest = plan_of(space, "tasks.phenotyping.min_positives=1").manifest
    found = manifest.tasks["phenotyping"].model_dump(include={"cohort_id", "inputs_id", "annotations_id"})
    return found | {"series_id": manifest.series["sepsis"].series_id} | of_trial(manifest.cards[-1])


CASES = {
    "a frozen transformer": transformer,
    "a fine-tuned transformer": lambda folder: transformer(folder, frozen=False),
    "a custom model": custom_model,
    "word vectors": word_vectors,
    "a search": search,
    "challenges": challenges,
    "autoencoders": autoencoders,
    "a MIMIC cohort": mimic,
}


@pytest.mark.parametrize("case", CASES)
def test_ids_are_as_pinned(tmp_path, case):
    assert CASES[case](tmp_path) == PINNED[case]
