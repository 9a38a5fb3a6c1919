"""A GPU gives what the CPU gives, for every model and analysis. These need no Ray or spaCy."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from raysweep.arrays.corpus import Spelling
from raysweep.arrays.grid import Grid, Preparation
from raysweep.arrays.stays import Stays
from raysweep.audit.analyses import ANALYSES
from raysweep.audit.documents import Extras, as_spans
from raysweep.audit.run import audit_documents
from raysweep.models.fitting import seeded
from raysweep.models.hourly import SERIES_ENCODERS
from raysweep.models.hourly.network import SeriesNetwork
from raysweep.models.pooled import ATTENTION, Architecture
from raysweep.models.pooled.guided import AdversaryFit, GuidedCorpus, diagnostic_mlp
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings
from raysweep.models.prompted.loading import open_prompted
from raysweep.models.sequence.loading import open_classifier
from raysweep.temporal import CELLS
from raysweep.temporal.autoencoder import Autoencoder, Design
from raysweep.temporal.evaluation import embed
from raysweep.temporal.training import AutoencoderFit, AutoencoderSettings
from tests.classifiers import Remembering, save_classifier, save_language_model, saved_in
from tests.helpers import (
    EVERY_ENCODER,
    SETTINGS,
    WORDS,
    assert_same_rows,
    calibration_of,
    distinct_words,
    documents,
    held_out,
    keyword_corpus,
    small_model,
    some,
    word_scores,
)

CORPUS = keyword_corpus(120)


def after_an_epoch(make_fit, model, device):
    """The epoch's scores, with a restart from a checkpoint in the middle."""
    first, second = (make_fit(deepcopy(model).to(device)) for _ in range(2))
    first.run_epoch()
    second.resume(first.checkpoint())
    return second, {name: value for name, value in second.run_epoch().items() if name != "seconds"}


@pytest.mark.parametrize("attention", ATTENTION)
@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_classifiers_train_alike(gpu, encoder, attention):
    def make_fit(model):
        return ClassifierFit(model, CORPUS, TrainingSettings(), seed=0, token_cap=400)

    model = small_model(encoder, attention, labels=1, dtype=torch.float32)
    model.encoder.trains_in_bfloat16 = False
    (here, wanted), (there, found) = (after_an_epoch(make_fit, model, device) for device in ("cpu", gpu))
    assert found["train_loss"] == pytest.approx(wanted["train_loss"], rel=1e-3)
    assert there.predictions(CORPUS.rows("test")) == pytest.approx(here.predictions(CORPUS.rows("test")), abs=2e-3)


@pytest.mark.parametrize("test", ["adversary", "diagnostic"])
def test_challengers_train_alike(gpu, test):
    guide = small_model("bilstm", "additive", labels=1, seed=1)

    def make_fit(model):
        corpus = GuidedCorpus.of(CORPUS, deepcopy(guide).to(model.device), 400)
        if test == "adversary":
            return AdversaryFit(model, corpus, TrainingSettings(), strength=0.005, seed=0, token_cap=400)
        return ClassifierFit(model, corpus, TrainingSettings(), seed=0, token_cap=400)

    with seeded(0):
        fresh = diagnostic_mlp(guide.architecture, imposed=True).double()
    model = small_model("bilstm", "additive", labels=1) if test == "adversary" else fresh
    wanted, found = (after_an_epoch(make_fit, model, device)[1] for device in ("cpu", gpu))
    assert found == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize("cell", CELLS)
def test_autoencoders_train_alike(gpu, cell):
    rng = np.random.default_rng(0)
    stays = Stays(rng.normal(size=(120, 4)).astype(np.float32), np.arange(0, 121, 6), np.zeros(120))

    def make_fit(model):
        settings = AutoencoderSettings(epochs=3, batch_size=5, learning_rate=0.005)
        membership = np.array([[1, 1, 0, 0], [0, 0, 1, 1]], bool)
        return AutoencoderFit(model, stays, stays, settings, strength=1, membership=membership, seed=0)

    with seeded(0):
        model = Autoencoder(Design(variables=4, dimensions=2, cell=cell))
    (here, wanted), (there, found) = (after_an_epoch(make_fit, model, device) for device in ("cpu", gpu))
    assert found == pytest.approx(wanted, rel=1e-2)
    assert embed(there.model, stays) == pytest.approx(embed(here.model, stays), abs=1e-2)


@pytest.mark.parametrize(("labels", "attention"), [(1, "additive"), (3, "additive"), (3, "labelwise")])
@pytest.mark.parametrize("encoder", EVERY_ENCODER)
def test_every_audit_agrees(gpu, encoder, labels, attention):
    texts = distinct_words(29, 22, 17, 1)
    scores = np.tile(word_scores(), (labels, 1)) if attention == "labelwise" else word_scores()
    extras = Extras(
        word_scores=scores, evidence=as_spans([[0, 0, 3, 5]]), explanations=as_spans([[0, 0, 3, 5, 0, 1.0]])
    )
    requests, model = (
        dict.fromkeys(ANALYSES.keys() - {"specials"}, SETTINGS),
        small_model(encoder, attention, labels).requires_grad_(False),
    )
    extras = replace(extras, calibration=calibration_of(model, texts), donors={0: texts[1], 1: texts[0]})
    wanted, found = (
        audit_documents(model.to(device), held_out(texts, labels), np.arange(4), requests, token_cap=200, extras=extras)
        for device in ("cpu", gpu)
    )
    for results in (wanted, found):
        results["explanations"] = results["explanations"][0]["explained"]
    assert_alike(found, wanted)


def assert_alike(found, wanted):
    for name in some(wanted):
        columns = [key for key in wanted[name][0] if not key.endswith(("positions", "weights"))]
        assert_same_rows(found[name], wanted[name], columns, tolerance=2e-3)


def all_that_it_can(model, corpus):
    """Every analysis that needs nothing from the task."""
    texts = [corpus.document(row) for row in corpus.rows("test")]
    names = [
        name for name, one in ANALYSES.items() if one.needs in model.capabilities and one.reads in (None, "calibration")
    ]
    donors = {n: corpus.donated(texts[n], texts[n - 1]) for n in range(len(texts))}
    extras = Extras(calibration=calibration_of(model, texts), donors=donors)
    requests = dict.fromkeys(names, SETTINGS | {"integration_steps": 2})
    return audit_documents(model, corpus, np.arange(len(texts)), requests, token_cap=500, extras=extras)


@pytest.mark.parametrize("by", ["hours", "variables"])
@pytest.mark.parametrize("encoder", SERIES_ENCODERS)
def test_classifiers_of_series_are_audited_alike(gpu, encoder, by):
    values = np.random.default_rng(0).normal(size=(6, 7, 5)).astype(np.float32)
    grid = Grid.of(values, values[:, 0, :1], np.arange(6)[:, None] % 2, np.array([0, 0, 0, 0, 2, 2])).divided(by)
    with seeded(0):
        shape = Architecture(encoder=encoder, attention="dot", vocabulary_size=0, labels=1, hidden_size=8)
        model = SeriesNetwork(shape, grid, Preparation.fit(grid)).requires_grad_(False)
    wanted = all_that_it_can(model, grid)
    assert_alike(all_that_it_can(model.to(gpu), grid), wanted)


@pytest.mark.parametrize("kind", ["bert", "modernbert", "gpt2", "llama", "gemma"])
def test_fine_tuned_classifiers_are_audited_alike(gpu, kind, tmp_path):
    opened = open_classifier(saved_in(save_classifier(tmp_path, kind)), "model")
    classifier = opened.model(opened.route_for(["chest clear"]), np.array([[-1.0], [1.0]]), exclusive=False)
    spelling, corpus = (
        Spelling.of(np.array([5 + n % 20, 6][: 1 + n // 20]) for n in range(WORDS)),
        held_out(distinct_words(5, 4)),
    )
    wanted = all_that_it_can(classifier.reading(spelling), corpus)
    assert_alike(all_that_it_can(classifier.reading(spelling, str(gpu)), corpus), wanted)


@pytest.mark.parametrize("kind", ["llama", "bart"])
def test_prompted_models_are_audited_alike(gpu, kind, tmp_path):
    opened = open_prompted(
        saved_in(save_language_model(tmp_path, kind)), "model", "Note: {text} Septic?", ["stable", "septic today"]
    )
    model = opened.model(opened.route_for(["Chest clear. Rest."]), np.array([[-1.0], [1.0]]), exclusive=False)
    spelling = Spelling.of(
        np.array([*map(ord, one)]) for one in ("Chest clear. ", "Oral fluids. ", "Rest. ", "Alert. ")
    )
    corpus = held_out([np.arange(2), np.arange(2, 4)])
    wanted = all_that_it_can(model.reading(spelling, Remembering()), corpus)
    assert_alike(all_that_it_can(model.reading(spelling, Remembering(), str(gpu)), corpus), wanted)


def test_a_stored_bilstm_has_gradients_in_float32(gpu):
    """cuDNN refuses an LSTM's backward pass in evaluation mode."""
    model, texts = small_model("bilstm", "dot", dtype=torch.float32).eval().requires_grad_(False), documents([90, 61])

    def importances(device):
        return model.to(device).gradients(texts).importances()

    wanted = importances("cpu")
    assert wanted.max() > 0
    assert importances(gpu) == pytest.approx(wanted, rel=1e-2, abs=1e-4 * wanted.max())
