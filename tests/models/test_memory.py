"""Running out of GPU memory, staged by a model that refuses large batches."""

import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from raysweep.audit.run import audit_documents
from raysweep.models.custom.protocol import call
from raysweep.models.devices import TokenCap
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings
from tests.forked import FORKS
from tests.helpers import keyword_corpus, small_model

CORPUS = keyword_corpus(200)


def with_room_for(tokens):
    """It fails only on its second large batch, when the first has already left gradients behind."""
    model, large = small_model("cnn", "additive", labels=1), []

    def refuse(_, inputs):
        if inputs[0].index.numel() > tokens:
            large.append(True)
            if len(large) > 1:
                raise torch.OutOfMemoryError("CUDA out of memory")

    model.encoder.register_forward_pre_hook(refuse)
    return model


def test_training_halves_its_micro_batches_and_takes_the_same_steps():
    fits = [
        ClassifierFit(with_room_for(room), CORPUS, TrainingSettings(), seed=0, token_cap=400) for room in (10_000, 60)
    ]
    for fit in fits:
        fit.run_epoch()
    assert [fit.token_cap.tokens for fit in fits] == [400, 50]
    torch.testing.assert_close(fits[0].model.state_dict(), fits[1].model.state_dict())


def test_an_audit_does_too():
    roomy, tight = (
        audit_documents(with_room_for(room), CORPUS, np.arange(40), {"gradient": {"seed": 0}}, token_cap=400)[
            "gradient"
        ]
        for room in (10_000, 60)
    )
    assert len(roomy) == 40
    assert [row["max_gradient"] for row in tight] == pytest.approx([row["max_gradient"] for row in roomy])


def test_a_document_that_never_fits_is_an_error(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with pytest.raises(torch.OutOfMemoryError):
        ClassifierFit(with_room_for(3), CORPUS, TrainingSettings(), seed=0, token_cap=400).run_epoch()


def test_the_cap_grows_back_and_tries_ever_more_rarely_what_never_fits():
    def caps(room_at):
        cap, tried = TokenCap(1024), []

        def work(tokens):
            tried.append(tokens)
            if tokens > room_at(len(tried)):
                raise torch.OutOfMemoryError("CUDA out of memory")

        for _ in range(300):
            cap.run(work)
        return tried

    assert caps(lambda attempt: 100 if attempt < 9 else 9999)[-1] == 1024
    assert 2 < caps(lambda attempt: 600).count(1024) < 8


@pytest.mark.parametrize(
    ("words", "is_retried"),
    [
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`", True),
        ("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", True),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True),
        ("FIND was unable to find an engine to execute this computation", True),
        ("CUDA error: an illegal memory access was encountered", False),
        ("Placeholder storage has not been allocated on MPS device!", False),
        ("DefaultCPUAllocator: can't allocate memory", False),
    ],
)
def test_each_librarys_words_for_it_are_known_even_from_a_users_model(words, is_retried):
    def encode(tokens):
        if tokens > 50:
            raise RuntimeError(words)
        return tokens

    try:
        found = TokenCap(100).run(lambda tokens: call(SimpleNamespace(encode=encode), "encode", torch.tensor(tokens)))
    except (RuntimeError, ValueError):
        found = None
    assert found == (50 if is_retried else None)


def _copies_held_by_a_checkpoint():
    def peak():
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    model = small_model("projection", "dot", labels=1)
    fit = ClassifierFit(model, CORPUS, TrainingSettings(), seed=0, token_cap=400)
    model.register_buffer("large", torch.ones(25_000_000))
    before, content = peak(), fit.checkpoint()
    return (peak() - before) / len(content)


def test_a_checkpoint_is_held_once():
    with ProcessPoolExecutor(1, FORKS) as fresh:
        assert 0.5 < fresh.submit(_copies_held_by_a_checkpoint).result() < 1.5
