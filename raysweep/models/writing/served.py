"""A writer behind a server that can score given tokens: llama.cpp by a grammar of their ids, and vLLM by an echo."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self
from urllib.parse import urlsplit

import numpy as np

from raysweep.models.custom.protocol import ModelError
from raysweep.models.memory import Memory
from raysweep.models.served.endpoint import TooLong
from raysweep.models.served.model import Vouched, shortened
from raysweep.models.served.server import Changed, Server
from raysweep.models.writing import MADE_UP, Asked, Writer

_SAME = 0.25  # nats, between two askings of one model
_CANNOT = (
    "the server cannot score a given text, which every test of a statement needs. llama.cpp and vLLM can; Ollama, "
    "OpenAI and Azure give the probabilities of their own replies alone. Serve the model with one of the first two, or "
    "name its folder"
)


def _tokens(server: Server, body: dict[str, Any]) -> list[int]:
    """That route lies beside the API's, on the same host."""
    parts = urlsplit(server.endpoint.url)
    beside = replace(server.endpoint, url=parts._replace(path=parts.path.removesuffix("/v1")).geturl())
    return [*map(int, beside.call("tokenize", body | {"model": server.name})["tokens"])]


def _spaced(server: Server, statement: str) -> str:
    return f" {statement}" if not server.chat and server.prompt[-1].strip() else statement


def _by_grammar(server: Server, source: str, statement: str) -> float:
    """A grammar of text would let the server choose other tokens for the same words."""
    ids = _tokens(server, {"content": _spaced(server, statement), "add_special": False, "parse_special": False})
    forced = {"grammar": "root ::= " + " ".join(f"<[{one}]>" for one in ids), "max_tokens": len(ids), "temperature": 0}
    route, body = replace(server, top=1).request(source)
    written = server.endpoint.call(route, body | forced)["choices"][0]["logprobs"]["content"]
    if (given := [token["id"] for token in written]) != ids:
        raise (
            TooLong("the reply was cut") if given == ids[: len(given)] else ModelError("the server wrote other tokens")
        )
    return sum(float(token["logprob"]) for token in written)


def _by_echo(server: Server, source: str, statement: str) -> float:
    _, body = server.request(source)
    prompt = _tokens(server, {key: body[key] for key in body.keys() & {"messages", "prompt", "chat_template_kwargs"}})
    ids = _tokens(server, {"prompt": _spaced(server, statement), "add_special_tokens": False})
    echoed = {"model": server.name, "prompt": prompt + ids, "echo": True, "logprobs": 1, "max_tokens": 1}
    reply = server.endpoint.call("completions", echoed)
    if reply["usage"]["prompt_tokens"] < len(prompt + ids):
        raise TooLong("the server cut a prompt that was too long for it")
    logs = reply["choices"][0]["logprobs"]["token_logprobs"]
    return sum(float(logs[place]) for place in range(len(prompt), len(prompt + ids)))


@dataclass
class ServedWriter(Writer):
    server: Server
    way: Callable[[Server, str, str], float]
    is_remote = True

    @classmethod
    def of(cls, server: Server) -> Self:
        """It is sent made-up text alone."""
        server.unchecked(MADE_UP[0], at_first=True)  # so that a wrong key or address is told as that
        for way in (_by_grammar, _by_echo):
            with suppress(ModelError):
                # Some give the probabilities that are left once the text is forced, which are all 1.
                if (writer := cls(server, way)).reference.max() < 0 and np.ptp(writer.reference, axis=0).any():
                    return writer
        raise ModelError(_CANNOT)

    @cached_property
    def reference(self) -> np.ndarray:
        return self._of_made_up()

    def is_as(self, reference: Any) -> bool:
        return bool(np.abs(self.reference - reference).max() <= _SAME)

    def require_unchanged(self) -> None:
        if not self.is_as(self._of_made_up()):
            raise Changed

    def vouching(self, memory: Memory) -> Memory:
        return Vouched(memory, self)

    def scores(self, asked: Asked) -> Iterator[tuple[int, list[float]]]:
        """A source's statements go one after another, so that the server has it in its cache."""

        def of_one(pair: tuple[str, Sequence[str]]) -> list[float]:
            return shortened(lambda source: [self._score(source, statement) for statement in pair[1]], pair[0])[0]

        order = sorted(range(len(asked)), key=lambda number: asked[number][0])
        ended = self.server.endpoint.side_by_side(of_one, [asked[number] for number in order])
        return ((order[place], scores) for place, scores in ended)

    def require_room(self, source: str, statements: Sequence[str]) -> None:
        try:
            for statement in sorted(statements, key=len)[-1:]:
                self._score(source, statement)
        except TooLong:
            raise ModelError("the source is too long for the server, and is never cut. Give it more context") from None

    def write(self, source: str) -> tuple[str, bool]:
        reply = self.server.unchecked(source)
        return reply.text.strip(), reply.is_finished

    def _of_made_up(self) -> np.ndarray:
        return np.array([[self._score(source, one) for one in MADE_UP[1]] for source in (MADE_UP[0], "All is well.")])

    def _score(self, source: str, statement: str) -> float:
        try:
            return self.way(self.server, source, statement)
        except (LookupError, TypeError, ValueError):
            raise ModelError("the server's reply lacks the log probabilities of the given text") from None
