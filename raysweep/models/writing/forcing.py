"""The log probabilities of given replies after a prompt, by routes of rising speed, and their attention to it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from raysweep.models.pretrained.hub import twin_of
from raysweep.models.prompted.readers import CausalWithCache, EncoderDecoder, shared_start

Forced = Sequence[tuple[np.ndarray, Sequence[np.ndarray]]]
"""Prompts, each with its replies, as ids."""
Route = Callable[[Any, Forced], Iterator[tuple[int, list[np.ndarray]]]]
"""From a model, to each prompt's number and the log probability of each token of its replies."""
_AT_ONCE = 512  # tokens, of a prompt or of replies


def routes_for(model: Any) -> list[Route]:
    """The fastest first. The last is the reference."""
    if model.config.is_encoder_decoder:
        return [_from_shared_states, plainly]
    return [partial(_from_a_cache, side_by_side=True), partial(_from_a_cache, side_by_side=False), plainly]


def plainly(model: Any, asked: Forced) -> Iterator[tuple[int, list[np.ndarray]]]:
    """As transformers' manual would have it: a whole pass for each reply."""

    def logs(prompt: np.ndarray, reply: np.ndarray) -> np.ndarray:
        if model.config.is_encoder_decoder:
            given = {"input_ids": [prompt], "decoder_input_ids": [_shifted(model, reply)]}
        else:
            given = {"input_ids": [np.append(prompt, reply[:-1])]}
        options: dict[str, Any] = {
            name: torch.as_tensor(np.array(ids), device=model.device) for name, ids in given.items()
        }
        if "logits_to_keep" in signature(model.forward).parameters:
            options["logits_to_keep"] = len(reply)
        return _logs(twin_of(model).eval()(**options, use_cache=False).logits[0, -len(reply) :], [reply])[0]

    return enumerate([logs(prompt, reply) for reply in replies] for prompt, replies in asked)


def _shifted(model: Any, reply: np.ndarray) -> np.ndarray:
    return np.append(model.generation_config.decoder_start_token_id, reply[:-1])


def _logs(logits: Tensor, replies: Sequence[np.ndarray]) -> list[np.ndarray]:
    """From the logits before each token of the replies, end to end."""
    ids = torch.as_tensor(np.concatenate(replies), device=logits.device)
    logs = -torch.nn.functional.cross_entropy(logits.float(), ids, reduction="none")
    return np.split(logs.cpu().numpy().astype(float), np.cumsum([*map(len, replies)])[:-1])


def _groups(replies: Sequence[np.ndarray], most: int) -> Iterator[list[np.ndarray]]:
    group: list[np.ndarray] = []
    for reply in replies:
        if group and sum(map(len, group)) + len(reply) > most:
            yield group
            group = []
        group.append(reply)
    yield group


def _from_a_cache(model: Any, asked: Forced, *, side_by_side: bool) -> Iterator[tuple[int, list[np.ndarray]]]:
    """In alphabetical order, each prompt is read only from where it leaves the last, and once for all its replies."""
    reader = CausalWithCache(model, [])
    cache, held = reader.new_cache(), np.empty(0, int)
    for number in sorted(range(len(asked)), key=lambda number: asked[number][0].tolist()):
        prompt, replies = asked[number]
        reader.drop(cache, len(held) - (shared := shared_start(held, prompt)))
        held, unread, logs = prompt[:-1], prompt[shared:-1], []
        while len(unread) > _AT_ONCE:
            reader.read(unread[:_AT_ONCE], cache)
            unread = unread[_AT_ONCE:]
        for group in _groups(replies, _AT_ONCE if side_by_side else 0):
            sizes = [*map(len, group)]
            ids = np.concatenate([unread, *(np.append(prompt[-1], reply[:-1]) for reply in group)])
            apart = _each_as_if_alone(model, len(held), sizes, len(ids)) if len(group) > 1 else {}
            logs += _logs(reader.read(ids, cache, sum(sizes), **apart).logits[0, -sum(sizes) :], group)
            reader.drop(cache, sum(sizes))
            unread = unread[:0]
        yield number, logs


def _each_as_if_alone(model: Any, prompt: int, sizes: Sequence[int], new: int) -> dict[str, Tensor]:
    """For the last `new` tokens of a prompt and its replies end to end: each reply sees the prompt, and no other."""
    owners = np.append(np.full(prompt, -1), np.arange(len(sizes)).repeat(sizes))
    positions = np.concatenate([np.arange(prompt), *(prompt + np.arange(size) for size in sizes)])
    places = np.arange(len(owners))
    sees = (places <= places[-new:, None]) & ((owners < 0) | (owners == owners[-new:, None]))
    mask = torch.zeros(sees.shape, dtype=model.dtype).masked_fill(torch.from_numpy(~sees), torch.finfo(model.dtype).min)
    given = {"attention_mask": mask[None, None], "position_ids": torch.from_numpy(positions[None, -new:])}
    return {name: values.to(model.device) for name, values in given.items()}


def _from_shared_states(model: Any, asked: Forced) -> Iterator[tuple[int, list[np.ndarray]]]:
    reader = EncoderDecoder(model, [])
    for number, (prompt, replies) in enumerate(asked):
        states, logs = reader.encode(prompt), []
        for group in _groups(replies, _AT_ONCE // 4):  # each has its own keys and values of the whole prompt
            ids = pad_sequence([reader.tensor(_shifted(model, reply)) for reply in group], batch_first=True)
            logits = model(
                encoder_outputs=(states.expand(len(ids), -1, -1),), decoder_input_ids=ids, use_cache=False
            ).logits
            logs += _logs(torch.cat([rows[: len(reply)] for rows, reply in zip(logits, group, strict=True)]), group)
        yield number, logs


def attention_to(model: Any, prompt: np.ndarray, reply: np.ndarray) -> np.ndarray:
    """On each of the prompt's tokens while a reply is written, as a mean over its tokens, the layers and the heads."""
    if model.config.is_encoder_decoder:
        states = (both := EncoderDecoder(model, [])).encode(prompt)
        given = {"encoder_outputs": (states[None],), "decoder_input_ids": both.tensor(_shifted(model, reply))[None]}
        with both.giving_attention(model.get_decoder()):
            layers = model(**given, use_cache=False, output_attentions=True).cross_attentions
    else:
        (causal := CausalWithCache(model, [])).read(prompt[:-1], cache := causal.new_cache())
        with causal.giving_attention(model):
            layers = causal.read(np.append(prompt[-1], reply[:-1]), cache, output_attentions=True).attentions
    return torch.stack([layer[0].float().mean(dim=(0, 1)) for layer in layers]).mean(dim=0)[: len(prompt)].cpu().numpy()
