"""The log probabilities of some answers after a prompt, from a causal model or from an encoder with a decoder."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from raysweep.models.devices import widest
from raysweep.models.prompted.question import Spelt
from raysweep.units.corpus import under_cap


class Reader(ABC):
    def __init__(self, model: Any, answers: Sequence[Sequence[Spelt]]) -> None:
        """`answers` has each one's spellings."""
        self.model, self._answers = model, answers
        stems = {ids[:-1] for spelt in answers for ids in spelt}
        # All but an answer's last token must be read. One pass serves every answer that begins alike.
        self._stems = sorted(one for one in stems if not any(other[: len(one)] == one for other in stems - {one}))

    @abstractmethod
    def score(self, prompts: Sequence[np.ndarray], token_cap: int) -> Iterator[tuple[int, Tensor]]:
        """Each prompt's number and its answers' log probabilities, in any order."""

    @abstractmethod
    def score_embedded(self, embeddings: Tensor) -> Tensor:
        """For one prompt, differentiably."""

    @abstractmethod
    def attend(self, ids: np.ndarray) -> tuple[Tensor, Tensor]:
        """Its log probabilities, and the last layer's attention on each token as the answer begins, over all heads."""

    def tensor(self, ids: Any) -> Tensor:
        return torch.as_tensor(np.asarray(ids, np.int64), device=self.model.device)

    def embed(self, ids: np.ndarray) -> Tensor:
        return self.model.get_input_embeddings()(self.tensor(ids))

    @torch.no_grad()
    def reply(self, ids: np.ndarray, most_tokens: int) -> list[int]:
        """The likeliest token at each step."""
        given = self.tensor(ids)[None]
        options = {"max_new_tokens": most_tokens, "do_sample": False, "num_beams": 1}
        found = self.model.generate(given, attention_mask=torch.ones_like(given), **options)[0].tolist()
        return found if self.model.config.is_encoder_decoder else found[len(ids) :]

    def _answered(self, logits: Mapping[Spelt, Tensor]) -> Tensor:
        """From each stem's logits: at the prompt's end, and after each of its own tokens."""
        logs = {stem: rows.to(widest(rows.device)).log_softmax(dim=-1) for stem, rows in logits.items()}

        def of(ids: Spelt) -> Tensor:
            rows = next(rows for stem, rows in logs.items() if stem[: len(ids) - 1] == ids[:-1])
            return rows[range(len(ids)), ids].sum()

        return torch.stack([torch.stack([*map(of, spelt)]).logsumexp(dim=0) for spelt in self._answers])

    @contextmanager
    def _giving_attention(self, part: Any) -> Iterator[None]:
        """Fused attention is faster, and gives no weights."""
        usual = part.config._attn_implementation
        part.set_attn_implementation("eager")
        try:
            yield
        finally:
            part.set_attn_implementation(usual)


class Causal(Reader):
    """Reads each prompt whole, as any causal model can."""

    @torch.no_grad()
    def score(self, prompts: Sequence[np.ndarray], token_cap: int) -> Iterator[tuple[int, Tensor]]:
        yield from enumerate(self.score_embedded(self.embed(ids)) for ids in prompts)

    def score_embedded(self, embeddings: Tensor) -> Tensor:
        logits = {}
        for stem in self._stems:
            whole, kept = torch.cat([embeddings, self.embed(np.array(stem))])[None], len(stem) + 1
            logits[stem] = self.model(inputs_embeds=whole, use_cache=False, logits_to_keep=kept).logits[0, -kept:]
        return self._answered(logits)

    def attend(self, ids: np.ndarray) -> tuple[Tensor, Tensor]:
        raise NotImplementedError("attention is read from a model that keeps its keys and values")


class CausalWithCache(Causal):
    """Prompts are taken in alphabetical order, so each reads only what follows its shared start with the last."""

    @torch.no_grad()
    def score(self, prompts: Sequence[np.ndarray], token_cap: int) -> Iterator[tuple[int, Tensor]]:
        cache, held = self._new_cache(), np.empty(0, int)
        for number in sorted(range(len(prompts)), key=lambda number: prompts[number].tolist()):
            ids = prompts[number]
            most = min(len(held), len(ids) - 1)
            shared = int(np.append(held[:most] != ids[:most], True).argmax())
            self._drop(cache, len(held) - shared)
            yield number, self._with_stems(self._read(self.embed(ids[shared:]), cache).logits[0, -1:], cache)
            held = ids

    def score_embedded(self, embeddings: Tensor) -> Tensor:
        return self._with_stems(self._read(embeddings, cache := self._new_cache()).logits[0, -1:], cache)

    @torch.no_grad()
    def attend(self, ids: np.ndarray) -> tuple[Tensor, Tensor]:
        """The last token is read alone, so no matrix of attention is ever held."""
        self._read(self.embed(ids[:-1]), cache := self._new_cache())
        with self._giving_attention(self.model):
            last = self._read(self.embed(ids[-1:]), cache, output_attentions=True)
        return self._with_stems(last.logits[0], cache), last.attentions[-1][0, :, 0].mean(dim=0)

    def _new_cache(self) -> Any:
        from transformers import DynamicCache

        return DynamicCache()  # with no config, it keeps what a sliding window would drop, and so can be cut back

    def _read(self, embeddings: Tensor, cache: Any, kept: int = 1, **options: Any) -> Any:
        options[self._cache_argument] = cache
        return self.model(inputs_embeds=embeddings[None], use_cache=True, logits_to_keep=kept, **options)

    @cached_property
    def _cache_argument(self) -> str:
        """transformers has renamed it."""
        return "cache" if "cache" in signature(self.model.forward).parameters else "past_key_values"

    def _drop(self, cache: Any, tokens: int) -> None:
        if tokens:
            cache.crop(-tokens)

    def _with_stems(self, first: Tensor, cache: Any) -> Tensor:
        logits = dict.fromkeys(self._stems, first)
        for stem in filter(None, self._stems):
            logits[stem] = torch.cat([first, self._read(self.embed(np.array(stem)), cache, len(stem)).logits[0]])
            self._drop(cache, len(stem))
        return self._answered(logits)


class EncoderDecoder(Reader):
    @torch.no_grad()
    def score(self, prompts: Sequence[np.ndarray], token_cap: int) -> Iterator[tuple[int, Tensor]]:
        for group in under_cap(np.array([*map(len, prompts)]), token_cap):
            # The encoder has work enough in one prompt and needs no padding. The decoder's steps are worth batching.
            states = [self._encode(input_ids=self.tensor(prompts[number])[None]) for number in group]
            yield from zip(group.tolist(), self._decode(states)[0], strict=True)

    def score_embedded(self, embeddings: Tensor) -> Tensor:
        return self._decode([self._encode(inputs_embeds=embeddings[None])])[0][0]

    def embed(self, ids: np.ndarray) -> Tensor:
        return self.model.get_encoder().get_input_embeddings()(self.tensor(ids))

    @torch.no_grad()
    def attend(self, ids: np.ndarray) -> tuple[Tensor, Tensor]:
        states = self._encode(input_ids=self.tensor(ids)[None])
        with self._giving_attention(self.model.get_decoder()):
            (scores,), output = self._decode([states], output_attentions=True)
        return scores, output.cross_attentions[-1][0, :, 0].mean(dim=0)

    def _encode(self, **inputs: Tensor) -> Tensor:
        return self.model.get_encoder()(**inputs)[0][0]

    def _decode(self, states: Sequence[Tensor], **options: Any) -> tuple[list[Tensor], Any]:
        mask = pad_sequence([torch.ones_like(own[:, 0], dtype=torch.long) for own in states], batch_first=True)
        given, logits = {"encoder_outputs": (pad_sequence(list(states), batch_first=True),), "attention_mask": mask}, {}
        for stem in self._stems:
            ids = self.tensor([self.model.generation_config.decoder_start_token_id, *stem]).expand(len(states), -1)
            output = self.model(**given, decoder_input_ids=ids, use_cache=False, **options)
            logits[stem] = output.logits
        return [self._answered({stem: rows[n] for stem, rows in logits.items()}) for n in range(len(states))], output
