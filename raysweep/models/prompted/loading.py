"""Opening a language model with a question, and learning what can be asked of it by trying."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from raysweep.errors import InputError
from raysweep.models.capabilities import Capability
from raysweep.models.on_text.base import ON_TEXT
from raysweep.models.pretrained.hub import context_length, first_line, quietly, read_model, refuse_weights, twin_of
from raysweep.models.pretrained.tokenisers import read_tokeniser
from raysweep.models.prompted.citations import ANSWER, REPLY_TOKENS, REQUEST
from raysweep.models.prompted.model import PromptedModel
from raysweep.models.prompted.question import Question, Spelt, spellings
from raysweep.models.prompted.readers import Causal, CausalWithCache, EncoderDecoder, Reader

_LEAST_NOTE = 8  # tokens
_PROBES = ("No fever today. The chest is clear.", "No fever today. A cough.", "Well.")
_LOADED: WeakValueDictionary[tuple[Path, str], Any] = WeakValueDictionary()
"""So that several prompts share one copy of their model."""


@dataclass(frozen=True, kw_only=True)
class OpenPrompted:
    reader: Reader
    question: Question
    requests: list[Question]
    capabilities: Capability
    max_length: int
    chat: bool

    def model(self, outputs: np.ndarray, *, exclusive: bool) -> PromptedModel:
        parts = self.reader, self.question, self.requests, outputs
        return PromptedModel(*parts, exclusive=exclusive, capabilities=self.capabilities)


@quietly()
def open_prompted(
    folder: Path,
    origin: str,
    prompt: str,
    answers: Sequence[str],
    *,
    revision: str = "",
    tokeniser_folder: Path | None = None,
    max_length: int | None = None,
    citation_prompt: str | None = None,
    chat: bool | None = None,
) -> OpenPrompted:
    if (model := _LOADED.get((folder, revision))) is None:
        model = _LOADED[folder, revision] = _read(folder, origin)
    tokeniser = read_tokeniser(tokeniser_folder or folder, origin, model).own
    length, is_causal = context_length(model, tokeniser, max_length, origin), not model.config.is_encoder_decoder
    if chat and not tokeniser.chat_template:
        raise InputError(f"{origin}: its tokeniser has no chat template, so leave `chat` out.")
    chat = bool(tokeniser.chat_template) if chat is None else chat

    def question(text: str, reply: int) -> Question:
        found = Question.of(tokeniser, text, chat=chat, room=length - reply * is_causal)
        # An end-of-text token would tell a causal model that there is nothing more to say.
        return replace(found, closing=()) if is_causal else found

    try:
        spelt = spellings(tokeniser, answers)
        asked = question(prompt, max(len(ids) for own in spelt for ids in own))
        request = f"{prompt}\n\n{citation_prompt or REQUEST}"
        requests = [question(request.replace(ANSWER, answer), REPLY_TOKENS) for answer in answers]
    except Exception as error:
        raise InputError(f"{origin}: {first_line(error)}.") from None
    if len(asked.about("").ids) + _LEAST_NOTE > asked.room:
        raise InputError(f"{origin}: the prompt leaves no room for a note in its {length:,} tokens.")
    try:
        reader, able = _tried(model, spelt, [asked.about(text).ids for text in _PROBES])
    except Exception as error:
        raise InputError(f"{origin}: it could not score a short prompt: {first_line(error)}.") from None
    if all(len(one.about("").ids) + _LEAST_NOTE <= one.room for one in requests):
        able |= Capability.CITE
    return OpenPrompted(
        reader=reader, question=asked, requests=requests, capabilities=able, max_length=length, chat=chat
    )


def _read(folder: Path, origin: str) -> Any:
    import transformers

    config: dict[str, Any] = {}
    with suppress(OSError, ValueError):  # loading it says what is wrong
        config = json.loads((folder / "config.json").read_bytes())
    saved_as = (config.get("architectures") or [""])[0]
    if hasattr(transformers, saved_as) and not getattr(transformers, saved_as).can_generate():
        way = (
            "Leave the prompt out to audit it as a classifier"
            if "Classification" in saved_as
            else "Choose one that can"
        )
        raise InputError(f"{origin}: it was saved as a {saved_as}, which cannot answer a question. {way}.")
    model, report = read_model(
        folder, origin, f"AutoModelFor{'Seq2SeqLM' if config.get('is_encoder_decoder') else 'CausalLM'}"
    )
    refuse_weights(origin, [f"{name} is missing" for name in sorted(report["missing_keys"])])
    for part in list(model.modules()):
        if isinstance(part, transformers.PreTrainedModel):  # T5's two stacks each have a config of their own
            with suppress(ValueError):
                part.set_attn_implementation("sdpa")
        for name, child in part.named_children():
            if (
                type(child).__name__ == "NewGELUActivation"
            ):  # the same function, in one operation where that takes eight
                setattr(part, name, torch.nn.GELU("tanh"))
    return model.eval().requires_grad_(False)


@torch.no_grad()
def _tried(model: Any, answers: list[list[Spelt]], prompts: list[np.ndarray]) -> tuple[Reader, Capability]:
    def scores(reader: Reader) -> torch.Tensor:
        found = dict(reader.score(prompts, 1000))
        return torch.stack([found[number] for number in range(len(prompts))])

    def agree(found: torch.Tensor, wanted: torch.Tensor) -> bool:
        return torch.allclose(found, wanted, rtol=1e-4, atol=1e-3)

    kind: type[Reader] = EncoderDecoder if model.config.is_encoder_decoder else Causal
    twin, able = twin_of(model), ON_TEXT
    expected = scores(kind(twin, answers))
    # An architecture may fail in any way at what it does not offer.
    with suppress(Exception):
        kind = CausalWithCache if kind is Causal and agree(scores(CausalWithCache(twin, answers)), expected) else kind
    reader = kind(twin, answers)
    with suppress(Exception):
        found, attention = reader.attend(prompts[0])
        if agree(found, expected[0]) and len(attention) == len(prompts[0]) and abs(attention.sum() - 1) < 1e-3:
            able |= Capability.EXPOSE_ATTENTION | Capability.SPECIAL_TOKENS
    with suppress(Exception), torch.enable_grad():
        found = reader.score_embedded(embeddings := reader.embed(prompts[0]).requires_grad_())
        if agree(found, expected[0]) and torch.autograd.grad(found[0], embeddings)[0].any():
            able |= Capability.INPUT_GRADIENT
    return kind(model, answers), able
