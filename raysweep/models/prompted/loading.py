"""Opening a language model with a question, and learning what can be asked of it by trying."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
import torch

from raysweep.errors import InputError
from raysweep.models.capabilities import ON_TEXT, Capability
from raysweep.models.link import SOFTMAX
from raysweep.models.pretrained.adapters import merge
from raysweep.models.pretrained.hub import (
    Precision,
    Saved,
    context_length,
    quietly,
    read_as_run,
    refuse_weights,
    refused_as,
    twin_of,
    with_attention,
)
from raysweep.models.pretrained.routes import ATTENTION, TOKEN_CAP, Expected, OpenModel, Route
from raysweep.models.pretrained.tokenisers import Tokeniser, read_tokeniser
from raysweep.models.prompted.model import PromptedModel, answered, next_logits
from raysweep.models.prompted.question import (
    ANSWER,
    PLACE,
    REPLY_TOKENS,
    REQUEST,
    Question,
    Spelt,
    in_template,
    spellings,
)
from raysweep.models.prompted.readers import CausalWithCache, EncoderDecoder, Plain, Reader, with_wide_sums
from raysweep.models.sequence.layouts import LAYOUTS

_LEAST_NOTE = 8  # tokens
_MOST_REWRITTEN = 2
_LAYER_BY_LAYER = Capability.PERMUTE_ATTENTION | Capability.PROPAGATE_RELEVANCE
_LOADED: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()
"""So that several prompts share one copy of their model."""


@dataclass(frozen=True, kw_only=True)
class OpenPrompted(OpenModel):
    """Its outputs are its answers."""

    tolerance, scored = 1e-3, "a prompt"
    prompt: str
    spelt: list[list[Spelt]]
    question: Question
    requests: list[Question]
    max_length: int
    chat: bool

    def model(self, route: Route, outputs: np.ndarray, *, exclusive: bool) -> PromptedModel:
        parts = route.runner, self.question, self.requests, outputs, self.precision
        return PromptedModel(*parts, exclusive=exclusive, capabilities=route.capabilities)

    @quietly()
    @torch.no_grad()
    def route_for(self, notes: Sequence[str], others: Iterable[str] = ()) -> Route:
        """The fastest that gives the reference's scores on these notes, and on any other that its template rewrites."""
        tokeniser, read = self.tokeniser.own, map(self.question.as_read, others if self.chat else ())
        rewritten = (note for note in read if not np.array_equal(self._ids(tokeniser, note), self._prompts([note])[0]))
        texts, offered = [*self._probes(notes), *islice(rewritten, _MOST_REWRITTEN)], ON_TEXT
        expected, prompts = self._expected(self.reference, tokeniser, texts), self._prompts(texts)
        ends = [int(np.argmin([*map(len, prompts)])), int(np.argmax([*map(len, prompts)]))]
        can_cite = all(len(request.about("").ids) + _LEAST_NOTE <= request.room for request in self.requests)
        for reader in self._readers():
            with suppress(Exception):  # a route may fail in any way, and the next is then tried
                if expected.is_met_by(log_odds := self._log_odds(reader, texts)):
                    able = _capabilities(reader, [prompts[n] for n in ends], expected[ends])
                    if can_cite:
                        able |= Capability.CITE
                    return Route(reader, able, expected.gap(log_odds), offered & ~able)
                offered |= ATTENTION | _LAYER_BY_LAYER if reader.model.config.model_type in LAYOUTS else ATTENTION
        raise self._no_route("its template than a note put in its place")

    def _as_read(self, notes: Sequence[str]) -> list[str]:
        return [*map(self.question.as_read, notes)]

    def _prompts(self, texts: Sequence[str]) -> list[np.ndarray]:
        return [self.question.about(text).ids for text in texts]

    def _ids(self, tokeniser: Any, note: str) -> np.ndarray:
        """With the prompt written out and tokenised whole."""
        prompt = self.prompt.replace(PLACE, note)
        if self.chat:
            return np.array(tokeniser(in_template(tokeniser, prompt), add_special_tokens=False)["input_ids"])
        bare = tokeniser(prompt, add_special_tokens=False)["input_ids"]
        return np.array([*self.question.opening, *bare, *self.question.closing])

    def _plain_logits(self, model: Any, tokeniser: Any, texts: Sequence[str]) -> np.ndarray:
        """The answers' log probabilities."""
        prompts = [self._ids(tokeniser, text) for text in texts]
        return np.array([logs.cpu().numpy() for _, logs in Plain(model, self.spelt).score(prompts, TOKEN_CAP)])

    def _readers(self) -> Iterator[Reader]:
        merged = merge(twin_of(self.reference))
        for part in list(merged.modules()):
            for name, child in part.named_children():
                if type(child).__name__ == "NewGELUActivation":  # the same, in one operation where that takes eight
                    setattr(part, name, torch.nn.GELU("tanh"))
        if self.precision.name == "bfloat16" and merged.config.model_type in LAYOUTS:
            with_wide_sums(merged, sorted({token for answer in self.spelt for ids in answer for token in ids}))
        kind = EncoderDecoder if merged.config.is_encoder_decoder else CausalWithCache
        yield kind(with_attention(merged, "sdpa"), self.spelt)
        yield Plain(self.reference, self.spelt)

    def _log_odds(self, reader: Reader, texts: Sequence[str]) -> np.ndarray:
        scores = dict(reader.twin().score(self._prompts(texts), TOKEN_CAP))
        return SOFTMAX.log_odds(np.array([scores[number].cpu().numpy() for number in range(len(texts))]))


def _capabilities(reader: Reader, prompts: Sequence[np.ndarray], expected: Expected) -> Capability:
    """Those that it has on all the prompts, with its scores unchanged."""

    def keeps_scores(scored: Callable[[Reader, np.ndarray], torch.Tensor]) -> bool:
        with suppress(Exception):  # an architecture may fail in any way at what it does not offer
            twin = reader.twin()
            scores = np.array([scored(twin, ids).detach().cpu().numpy() for ids in prompts])
            return expected.is_met_by(SOFTMAX.log_odds(scores))
        return False

    able = ON_TEXT
    if keeps_scores(_with_gradient):
        able |= Capability.INPUT_GRADIENT
    if keeps_scores(_with_attention):
        able |= ATTENTION
        if keeps_scores(lambda twin, ids: answered(twin, next_logits(twin, ids))):
            able |= _LAYER_BY_LAYER
    return able


def _with_attention(reader: Reader, ids: np.ndarray) -> torch.Tensor:
    scores, attention = reader.attend(ids)
    if len(attention) != len(ids) or abs(attention.float().sum() - 1) > 0.02:
        raise ValueError("its attention is not over the prompt")
    return scores


@torch.enable_grad()
def _with_gradient(reader: Reader, ids: np.ndarray) -> torch.Tensor:
    scores = reader.score_embedded(ids, embeddings := reader.embed(ids).requires_grad_())
    if not torch.autograd.grad(scores[0], embeddings)[0].any():
        raise ValueError("it has no gradient")
    return scores


@dataclass(frozen=True)
class LanguageModel:
    model: Any
    precision: Precision
    tokeniser: Tokeniser
    length: int
    chat: bool

    @classmethod
    @quietly()
    def of(
        cls,
        saved: Saved,
        origin: str,
        revision: str = "",
        max_length: int | None = None,
        chat: bool | None = None,
        dtype: str | None = None,
    ) -> Self:
        key = saved.weights, saved.adapter, revision, dtype
        if (model := _LOADED.get(key)) is None:
            model = _LOADED[key] = _read(saved, origin, dtype)
        read = read_tokeniser(saved.tokeniser, origin, model, as_saved=True)
        length = context_length(model, read.own, max_length, origin)
        if chat and not read.own.chat_template:
            raise InputError(f"{origin}: its tokeniser has no chat template, so leave `chat` out.")
        return cls(
            model, Precision.of(saved, dtype), read, length, bool(read.own.chat_template) if chat is None else chat
        )

    def question(self, prompt: str, reply: int) -> Question:
        """With room for a reply of so many tokens."""
        if self.model.config.is_encoder_decoder:
            return Question.of(self.tokeniser.own, prompt, chat=self.chat, room=self.length)
        # An end-of-text token would tell a causal model that there is nothing more to say.
        return replace(Question.of(self.tokeniser.own, prompt, chat=self.chat, room=self.length - reply), closing=())


@quietly()
def open_prompted(
    saved: Saved,
    origin: str,
    prompt: str,
    answers: Sequence[str],
    *,
    citation_prompt: str | None = None,
    **options: Any,
) -> OpenPrompted:
    """`options` are those of a `LanguageModel`."""
    language = LanguageModel.of(saved, origin, **options)
    with refused_as(origin):
        spelt = spellings(language.tokeniser.own, answers)
        asked = language.question(prompt, max(len(ids) for answer in spelt for ids in answer))
        request = f"{prompt}\n\n{citation_prompt or REQUEST}"
        requests = [language.question(request.replace(ANSWER, answer), REPLY_TOKENS) for answer in answers]
    if len(asked.about("").ids) + _LEAST_NOTE > asked.room:
        raise InputError(f"{origin}: the prompt leaves no room for a note in its {language.length:,} tokens.")
    return OpenPrompted(
        origin=origin,
        reference=language.model,
        precision=language.precision,
        tokeniser=language.tokeniser,
        names=answers,
        exclusive=True,
        prompt=prompt,
        spelt=spelt,
        question=asked,
        requests=requests,
        max_length=language.length,
        chat=language.chat,
        warnings=language.tokeniser.warnings,
    )


def _read(saved: Saved, origin: str, dtype: str | None) -> Any:
    import transformers

    saved_as = saved.architecture or ""
    if hasattr(transformers, saved_as) and not getattr(transformers, saved_as).can_generate():
        is_classifier = "Classification" in saved_as
        way = "Leave the prompt out to audit it as a classifier" if is_classifier else "Choose one that can"
        raise InputError(f"{origin}: it was saved as a {saved_as}, which cannot answer a question. {way}.")
    auto_class = "AutoModelForSeq2SeqLM" if saved.config.get("is_encoder_decoder") else "AutoModelForCausalLM"
    model, report = read_as_run(saved, origin, auto_class, Precision.of(saved, dtype))
    refuse_weights(origin, [f"{name} is missing" for name in sorted(report["missing_keys"])])
    return model
