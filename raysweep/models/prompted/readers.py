"""The log probabilities of some answers after a prompt, from a causal model or from an encoder with a decoder."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from inspect import signature
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from raysweep.arrays.corpus import under_cap
from raysweep.models.devices import widest
from raysweep.models.pretrained.hub import twin_of
from raysweep.models.prompted.question import Spelt


class Reader(ABC):
    """A model's id holds the name of its reader's class."""

    def __init__(self, model: Any, answers: Sequence[Sequence[Spelt]]) -> None:
        """`answers` has each one's spellings."""
        self.model, self._answers = model, answers
        stems = {ids[:-1] for spelt in answers for ids in spelt}
        # All but an answer's last token must be read. One pass serves every answer that begins alike.
        self.stems = sorted(stem for stem in stems if not any(other[: len(stem)] == stem for other in stems - {stem}))

    @abstractmethod
    def score(self, prompts: Sequence[np.ndarray], token_cap: int) -> Iterator[tuple[int, Tensor]]:
        """Each prompt's number and its answers' log probabilities, in any order."""

    @abstractmethod
    def score_embedded(self, ids: np.ndarray, embeddings: Tensor) -> Tensor:
        """For one prompt, differentiably in its tokens' embeddings."""

    @abstractmethod
    def attend(self, ids: np.ndarray) -> tuple[Tensor, Tensor]:
        """Its log probabilities, and the last layer's attention on each token as the answer begins, over all heads."""

    def twin(self) -> Self:
        """To try things on."""
        return type(self)(twin_of(self.model), self._answers)

    def tensor(self, ids: Any) -> Tensor:
        return torch.as_tensor(np.asarray(ids, np.int64), device=self.model.device)

    def embed(self, ids: np.ndarray) -> Tensor:
        return _embedder(self.model)(self.tensor(ids))

    @torch.no_grad()
    def reply(self, ids: np.ndarray, most_tokens: int) -> list[int]:
        """The likeliest token at each step."""
        given = self.tensor(ids)[None]
        options = {"max_new_tokens": most_tokens, "do_sample": False, "num_beams": 1}
        written = twin_of(self.model).generate(given, attention_mask=torch.ones_like(given), **options)[0].tolist()
        return written if self.model.config.is_encoder_decoder else written[len(ids) :]

    def answered(self, logits: Mapping[Spelt, Tensor]) -> Tensor:
        """From each stem's logits: at the prompt's end, and after each of its own tokens."""
        logs = {stem: rows.to(widest(rows.device)).log_softmax(dim=-1) for stem, rows in logits.items()}

        def of(ids: Spelt) -> Tensor:
            rows = next(rows for stem, rows in logs.items() if stem[: len(ids) - 1] == ids[:-1])
            return rows[range(len(ids)), ids].sum()

        return torch.stack([torch.stack([*map(of, spelt)]).logsumexp(dim=0) for spelt in self._answers])

    @contextmanager
    def giving_attention(self, part: Any) -> Iterator[None]:
        """Fused attention is faster, and gives no weights."""
        usual = part.config._attn_implementation
        part.set_attn_implementation("eager")
        try:
            yield
        finally:
            part.set_attn_implementation(usual)


def _embedder(model: Any) -> Any:
    return (model.get_encoder() if model.config.is_encoder_decoder else model).get_input_embeddings()


def _embedded_as(model: Any, embeddings: Tensor | None) -> AbstractContextManager[Any]:
    """For the start of the next ids. Models are always given ids, since some treat embeddings differently."""

    if embeddings is None:
        return nullcontext()

    def replace(_: Any, __: Any, of_ids: Tensor) -> Tensor:
        hook.remove()
        return torch.cat([embeddings[None], of_ids[:, len(embeddings) :]], dim=1)

    hook = _embedder(model).register_forward_hook(replace)
    return hook


class Plain(Reader):
    """As transformers' manual runs any language model. Each pass is whole and of a new twin: none bears on another."""

    @torch.no_grad()
    def score(self, prompts: Sequence[np.ndarray], token_cap: int) -> Iterator[tuple[int, Tensor]]:
        yield from enumerate(self.score_embedded(ids, None) for ids in prompts)

    def score_embedded(self, ids: np.ndarray, embeddings: Tensor | None) -> Tensor:
        logits = {}
        for stem in sorted({(), *self.stems}):
            model, kept = twin_of(self.model).eval(), len(stem) + 1
            if model.config.is_encoder_decoder:
                answer = self.tensor([[model.generation_config.decoder_start_token_id, *stem]])
                given: dict[str, Any] = {"input_ids": self.tensor(ids)[None], "decoder_input_ids": answer}
            else:
                given = {"input_ids": self.tensor([[*ids, *stem]])}
                if "logits_to_keep" in signature(model.forward).parameters:
                    given["logits_to_keep"] = kept
            with _embedded_as(model, embeddings):
                logits[stem] = model(**given, use_cache=False).logits[0, -kept:]
        # As in generating, the answer's length has no bearing on its first token.
        return self.answered({stem: torch.cat([logits[()], logits[stem][1:]]) for stem in self.stems})

    def attend(self, ids: np.ndarray) -> tuple[Tensor, Tensor]:
        raise NotImplementedError("attention is read from a model that keeps its keys and values")


def shared_start(held: np.ndarray, ids: np.ndarray) -> int:
    """How many of a prompt's tokens a cache holds already. The last is always left to be read."""
    most = min(len(held), len(ids) - 1)
    return int(np.append(held[:most] != ids[:most], True).argmax())


class CausalWithCache(Reader):
    """Prompts are taken in alphabetical order, so each reads only what follows its shared start with the last."""

    @torch.no_grad()
    def score(self, prompts: Sequence[np.ndarray], token_cap: int) -> Iterator[tuple[int, Tensor]]:
        cache, held = self.new_cache(), np.empty(0, int)
        for number in sorted(range(len(prompts)), key=lambda number: prompts[number].tolist()):
            ids = prompts[number]
            self.drop(cache, len(held) - (shared := shared_start(held, ids)))
            yield number, self._with_stems(self.read(ids[shared:], cache).logits[0, -1:], cache)
            held = ids

    def score_embedded(self, ids: np.ndarray, embeddings: Tensor) -> Tensor:
        with _embedded_as(self.model, embeddings):
            return self._with_stems(self.read(ids, cache := self.new_cache()).logits[0, -1:], cache)

    @torch.no_grad()
    def attend(self, ids: np.ndarray) -> tuple[Tensor, Tensor]:
        """The last token is read alone, so no matrix of attention is ever held."""
        self.read(ids[:-1], cache := self.new_cache())
        with self.giving_attention(self.model):
            last = self.read(ids[-1:], cache, output_attentions=True)
        return self._with_stems(last.logits[0], cache), last.attentions[-1][0, :, 0].mean(dim=0)

    def new_cache(self) -> Any:
        from transformers import DynamicCache

        return DynamicCache()  # with no config, it keeps what a sliding window would drop, and so can be cut back

    def read(self, ids: Any, cache: Any, kept: int = 1, **options: Any) -> Any:
        options[self._cache_argument], held = cache, cache.get_seq_length()
        output = self.model(input_ids=self.tensor(ids)[None], use_cache=True, logits_to_keep=kept, **options)
        if cache.get_seq_length() != held + len(ids):
            raise ValueError("it ignores the cache that it is given")
        return output

    @cached_property
    def _cache_argument(self) -> str:
        """transformers has renamed it."""
        return "cache" if "cache" in signature(self.model.forward).parameters else "past_key_values"

    def drop(self, cache: Any, tokens: int) -> None:
        if tokens:
            cache.crop(-tokens)

    def _with_stems(self, first: Tensor, cache: Any) -> Tensor:
        logits = dict.fromkeys(self.stems, first)
        for stem in filter(None, self.stems):
            logits[stem] = torch.cat([first, self.read(stem, cache, len(stem)).logits[0]])
            self.drop(cache, len(stem))
        return self.answered(logits)


class EncoderDecoder(Reader):
    @torch.no_grad()
    def score(self, prompts: Sequence[np.ndarray], token_cap: int) -> Iterator[tuple[int, Tensor]]:
        for group in under_cap(np.array([*map(len, prompts)]), token_cap):
            # The encoder has work enough in one prompt and needs no padding. The decoder's steps are worth batching.
            states = [self.encode(prompts[number]) for number in group]
            yield from zip(group.tolist(), self._decode(states)[0], strict=True)

    def score_embedded(self, ids: np.ndarray, embeddings: Tensor) -> Tensor:
        with _embedded_as(self.model, embeddings):
            return self._decode([self.encode(ids)])[0][0]

    @torch.no_grad()
    def attend(self, ids: np.ndarray) -> tuple[Tensor, Tensor]:
        states = self.encode(ids)
        with self.giving_attention(self.model.get_decoder()):
            (scores,), output = self._decode([states], output_attentions=True)
        return scores, output.cross_attentions[-1][0, :, 0].mean(dim=0)

    def encode(self, ids: np.ndarray) -> Tensor:
        return self.model.get_encoder()(input_ids=self.tensor(ids)[None])[0][0]

    def _decode(self, states: Sequence[Tensor], **options: Any) -> tuple[list[Tensor], Any]:
        mask = pad_sequence([torch.ones_like(rows[:, 0], dtype=torch.long) for rows in states], batch_first=True)
        given, logits = {"encoder_outputs": (pad_sequence(list(states), batch_first=True),), "attention_mask": mask}, {}
        for stem in self.stems:
            ids = self.tensor([self.model.generation_config.decoder_start_token_id, *stem]).expand(len(states), -1)
            output = self.model(**given, decoder_input_ids=ids, use_cache=False, **options)
            logits[stem] = output.logits
        return [self.answered({stem: rows[n] for stem, rows in logits.items()}) for n in range(len(states))], output


def with_wide_sums(model: Any, answer_ids: Sequence[int]) -> None:
    """The sum over layers and the answers' logits stay in float32. The products, which take the time, do not."""
    from transformers.modeling_layers import GradientCheckpointingLayer

    for module in model.modules():
        if isinstance(module, GradientCheckpointingLayer):
            module.register_forward_pre_hook(_widened)
        elif hasattr(module, "weight") and not isinstance(module, nn.Embedding):
            module.register_forward_pre_hook(_as_its_weight)
    model.get_output_embeddings().register_forward_hook(partial(_with_exact, list(answer_ids)))


def _widened(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return inputs[0].float(), *inputs[1:]


def _as_its_weight(module: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return inputs[0].to(module.weight.dtype), *inputs[1:]


def _with_exact(ids: list[int], head: Any, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
    logits = logits.float().clone()
    logits[..., ids] = inputs[0].float() @ head.weight[ids].float().T
    return logits
