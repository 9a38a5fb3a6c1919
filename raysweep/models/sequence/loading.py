"""Opening a sequence classifier with its own tokeniser, head and names for its classes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import logit

from raysweep.arrays.corpus import Spelling
from raysweep.errors import InputError, counted
from raysweep.findings import Finding
from raysweep.models.capabilities import Capability
from raysweep.models.pretrained.hub import Precision, Saved, context_length, quietly, read_as_run
from raysweep.models.pretrained.in_memory import Loaded, PipelineScores
from raysweep.models.pretrained.routes import TOKEN_CAP, Expected, OpenModel, Route, Scorer
from raysweep.models.pretrained.tokenisers import ANY_TEXT, Framing, LongNotes, read_tokeniser, special_ids
from raysweep.models.sequence.classifier import SequenceClassifier
from raysweep.models.sequence.network import Network
from raysweep.models.sequence.probing import capabilities_of, reference_logits, routes

_SUFFIX = "ForSequenceClassification"
_NO_HEAD = (
    "Fine-tune it with AutoModelForSequenceClassification first, or let raysweep train a head on it with "
    "`notes.encoders: [{transformer: …}]`"
)


@dataclass(frozen=True, kw_only=True)
class OpenClassifier(OpenModel):
    tolerance, scored = 2e-4, "a note"
    framing: Framing
    types: Sequence[int]
    pipeline_settings: dict[str, Any] | None
    """For a call of the user's pipeline. None where they have asked for what no pipeline does."""

    def model(self, route: Route, outputs: np.ndarray, *, exclusive: bool) -> SequenceClassifier:
        options: dict[str, Any] = {"mask_id": self.tokeniser.mask_id, "capabilities": route.capabilities}
        return SequenceClassifier(route.runner, self.framing, outputs, self.precision, exclusive=exclusive, **options)

    @quietly()
    @torch.no_grad()
    def route_for(self, notes: Sequence[str]) -> Route:
        """The fastest that gives the reference's scores on these notes."""
        texts, offered = self._probes(notes), Capability.SCORE
        expected = self._expected(self.reference, self.tokeniser.own, texts)
        short, *firsts = (
            self.framing.windows(pieces[:, 0])[0].ids for pieces in self.tokeniser.pieces([ANY_TEXT, *notes])
        )
        for network in routes(self.reference, short, self.types):
            with suppress(Exception):  # a route may fail in any way, and the next is then tried
                offered |= capabilities_of(network, [short])
                if expected.is_met_by(log_odds := self._log_odds(network, texts)):
                    able = capabilities_of(network, [short, min(firsts, key=len), max(firsts, key=len)])
                    return Route(network, able, expected.gap(log_odds), offered & ~able)
        raise self._no_route("its tokeniser than ids")

    def _plain_logits(self, model: Any, tokeniser: Any, texts: Sequence[str]) -> np.ndarray:
        return reference_logits(model, tokeniser, texts, self.framing, exclusive=self.exclusive)

    def _as_given(self, loaded: Loaded, notes: Sequence[str]) -> tuple[list[str], Expected, Scorer]:
        if not loaded.pipeline or (settings := self.pipeline_settings) is None:
            return super()._as_given(loaded, notes)
        texts, room = self._probes(notes), self.framing.room
        # No pipeline reads in windows, and how it cuts is of no account if every note fits.
        if self.framing.long_notes != "cut" or max(map(len, self.tokeniser.pieces(notes))) <= room:
            texts = [
                text for text, pieces in zip(texts, self.tokeniser.pieces(texts), strict=True) if len(pieces) <= room
            ]

        def log_odds(model: Any) -> np.ndarray:
            return logit(PipelineScores(loaded.pipeline, model, **settings)(texts).to_numpy())

        return texts, Expected.of(log_odds, loaded.model, self.tolerance), PipelineScores(loaded.pipeline, **settings)

    def _log_odds(self, network: Network, texts: Sequence[str]) -> np.ndarray:
        """In one batch, after some alone: each may change a model, as dynamic rotary angles do, for the next."""
        spelling = Spelling.of(pieces[:, 0] for pieces in self.tokeniser.pieces(texts))
        model = self.model(Route(network.twin()), np.eye(len(self.names)), exclusive=self.exclusive)
        model = model.reading(spelling, None)
        documents, order = np.arange(len(texts))[:, None], np.argsort([*map(len, texts)])
        for first in order[[0, -1, len(order) // 2]]:
            model.logits_of([documents[first]], TOKEN_CAP)
            if not all(map(torch.equal, model.network.model.buffers(), network.model.buffers())):
                raise ValueError("a call changes it")
        return model.link.log_odds(model.logits_of(list(documents), TOKEN_CAP))


@quietly()
def open_classifier(
    saved: Saved,
    origin: str,
    *,
    max_length: int | None = None,
    long_notes: LongNotes = "cut",
    stride: int = 0,
    lowercase: bool | None = None,
    function_to_apply: str | None = None,
    dtype: str | None = None,
) -> OpenClassifier:
    _require_classifier(saved, origin)
    precision = Precision.of(saved, dtype)
    model, report = read_as_run(saved, origin, "AutoModelForSequenceClassification", precision)
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{origin}: it has no trained head, or lacks other weights ({missing[0]}). {_NO_HEAD}.")
    config, warnings = model.config, []
    if extra := sorted(report["unexpected_keys"]):
        unused = {"model": type(model).__name__, "weights": counted(len(extra), "saved weight"), "first": extra[0]}
        warnings.append(Finding("unused_weights", "{model} has no place for {weights} ({first}).", **unused))
    if config.problem_type == "regression" and not function_to_apply:
        raise InputError(
            f"{origin}: its `problem_type` is regression, so what is its output? If it is log odds, set "
            "`function_to_apply: sigmoid`. If it is a probability, give raysweep.check its pipeline."
        )
    if function_to_apply == "softmax" and config.num_labels == 1:
        raise InputError(f"{origin}: a softmax of its one output is always 1, so leave `function_to_apply` out.")
    if (bias := getattr(list(model.modules())[-1], "bias", None)) is not None and not bias.any():
        doubt = "Every bias of its last layer is 0, as before training. Was it saved after fine-tuning?"
        warnings.append(Finding("untrained_head", doubt))
    tokeniser = read_tokeniser(saved.tokeniser, origin, model, lowercase, as_saved=True)
    opening, closing = special_ids(tokeniser.own)
    types = tokeniser.own(ANY_TEXT, verbose=False).get("token_type_ids", ())
    framing = Framing(
        opening=opening,
        closing=closing,
        max_length=context_length(model, tokeniser.own, max_length, origin),
        keeps_end=tokeniser.own.truncation_side == "left",
        long_notes=long_notes,
        stride=stride,
    )
    if framing.room <= 0:
        raise InputError(f"{origin}: a `max_length` of {framing.max_length} has room for special tokens alone.")
    if framing.room <= stride:
        raise InputError(f"{origin}: its windows hold {framing.room:,} pieces, so `stride` must be less than that.")
    is_softmax = config.num_labels > 1 and config.problem_type != "multi_label_classification"
    settings: dict[str, Any] = {"function_to_apply": function_to_apply} if function_to_apply else {}
    if max_length:
        settings |= {"truncation": True, "max_length": max_length}
    return OpenClassifier(
        origin=origin,
        reference=model,
        precision=precision,
        tokeniser=tokeniser,
        framing=framing,
        types=types[len(types) - len(closing) :] if any(types) else (),
        pipeline_settings=settings if lowercase is None else None,
        names=[str(config.id2label[number]) for number in range(config.num_labels)],
        exclusive=function_to_apply == "softmax" if function_to_apply else is_softmax,
        warnings=warnings + tokeniser.warnings,
    )


def _require_classifier(saved: Saved, origin: str) -> None:
    """From its config alone, before any weights are read."""
    import transformers

    saved_as = saved.architecture
    if not (saved_as is None or hasattr(transformers, saved_as)):
        raise InputError(
            f"{origin}: it needs code of its own ({saved_as}), which is never run. If that only changes "
            "its training, save it as the class that it extends. Otherwise give raysweep.check a function from texts "
            "to probabilities."
        )
    if saved_as and not saved_as.endswith(_SUFFIX) and not saved.adapter:
        way = _NO_HEAD
        if getattr(transformers, saved_as).can_generate():
            way += ". To ask it a question, give a prompt"
        raise InputError(f"{origin}: it was saved as a {saved_as}, with no trained head for whole texts. {way}.")
