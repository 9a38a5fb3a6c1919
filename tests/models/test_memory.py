"""Running out of GPU memory, staged by a model that refuses large batches."""

import numpy as np
import pytest
import torch

from raysweep.audit.run import audit_documents
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings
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


def test_a_document_that_never_fits_is_an_error():
    with pytest.raises(torch.OutOfMemoryError):
        ClassifierFit(with_room_for(3), CORPUS, TrainingSettings(), seed=0, token_cap=400).run_epoch()
