"""Finding out what a server can do, with made-up text alone."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from raysweep.errors import listed
from raysweep.findings import Finding
from raysweep.models.custom.protocol import ModelError
from raysweep.models.noise import moved, noise_of
from raysweep.models.prompted.question import PLACE, REPLY_TOKENS
from raysweep.models.served.endpoint import Broken, Endpoint, Rejected, TooLong
from raysweep.models.served.server import MOST_TOKENS, Server, rough_tokens

_MADE_UP = (
    "The patient was seen today and feels well.",
    "She has a fever of 39.4, with a cough and rigors. Blood cultures were taken, as she may be septic.",
    "No fever, pain or bleeding. He is stable, and goes home tomorrow.",
    "Metastatic carcinoma is present in 5 of 12 lymph nodes. The margins are positive.",
    "He is known to have diabetes, hypertension and heart failure, and smokes.",
    "Sudden chest pain and shortness of breath. She was moved to intensive care, where she died.",
    "Nausea, vomiting and loss of weight. An infection is possible, and a tumour cannot be excluded.",
    "The biopsy is benign. All results are negative.",
)
_FILLER = "The day went on as the last one did. "
_LONG, _REASONED = 1024, 4096  # tokens of a reply
# The last two are for OpenAI's reasoning models, which refuse what is in the first.
_WAYS = (
    {"max_tokens": REPLY_TOKENS, "temperature": 0},
    {"max_completion_tokens": _REASONED, "temperature": 0},
    {"max_completion_tokens": _REASONED},
)
_TOPS = (100, 20, 5)
_ASKINGS, _SENTINELS, _LEAST_HELD = 3, 4, 0.01
_BEYOND_THE_LONGEST, _FILLERS = 1.25, 8


def only_model(endpoint: Endpoint) -> str:
    listing = endpoint.call("models", at_first=True)
    try:
        names = [str(model["id"]) for model in listing["data"] or ()]
    except (LookupError, TypeError):
        names = []
    if len(names) != 1:
        served = f"it serves {listed(names[:12])}" if names else "it lists no model"
        raise ModelError(f"{served}, so name one with served_name")
    return names[0]


@dataclass(frozen=True)
class Probed:
    server: Server
    reference: np.ndarray
    """The made-up notes' log odds."""
    tokens: list[int]
    """Their prompts', as the server counts them."""
    seconds: float
    """Of a short call, among others."""
    warnings: list[Finding]

    @classmethod
    def of(cls, server: Server) -> Self:
        server, warnings = _negotiated(server)
        notes, started = made_up(server), time.monotonic()
        askings = [server.replies(notes[turn:] + notes[:turn]) for turn in range(_ASKINGS)]
        askings = [replies[len(notes) - turn :] + replies[: len(notes) - turn] for turn, replies in enumerate(askings)]
        seconds = (time.monotonic() - started) / (_ASKINGS * len(notes))
        log_odds = np.array([*map(server.log_odds, askings)])
        counts = np.array([[reply.prompt_tokens for reply in replies] for replies in askings])
        # Some servers count only what was not in their cache.
        tokens = counts[0].tolist() if np.ptp(counts[0]) and not np.ptp(counts, axis=0).any() else []
        server, reference = replace(server, noise=noise_of(log_odds)), np.median(log_odds, axis=0)
        return cls(with_sentinels(server, reference), reference, tokens, seconds, warnings)

    @property
    def facts(self) -> dict[str, Any]:
        """What tells its model from another."""
        server = self.server
        return {"reference": self.reference.tolist(), "tokens": self.tokens, "noise": server.noise, "own": server.model}

    def is_as(self, facts: Mapping[str, Any]) -> bool:
        noise, same = self.server.noise, (facts["tokens"], facts["own"]) == (self.tokens, self.server.model)
        has_moved = moved(self.reference, np.array(facts["reference"]), max(noise, facts["noise"])).any()
        return same and not has_moved and noise <= 3 * facts["noise"] + 0.02

    def for_notes(self, longest: str) -> tuple[Server, list[Finding]]:
        """Knowing what it does with a prompt that is longer than any note's."""
        if not self.tokens:
            _require_both_ends_read(self.server, len(longest))
            uncounted = "The server does not count a prompt's tokens, so a prompt that it cuts could go unseen."
            return self.server, [Finding("uncounted_tokens", uncounted)]
        server = self.server
        most = max(rough_tokens(server.prompt + note) for note in (longest, *server.sentinels))
        wanted = _BEYOND_THE_LONGEST * MOST_TOKENS * most
        fillers = max(math.ceil(wanted / rough_tokens(_FILLER.strip())), 2 * _FILLERS)
        try:
            one, some, long = (server.unchecked(_FILLER * n).prompt_tokens for n in (1, 1 + _FILLERS, fillers))
            if long >= 0.9 * (one + (some - one) / _FILLERS * (fillers - 1)) and some > one:
                if server.top:  # a gateway may count what the model behind it never sees
                    _require_both_ends_read(server, len(longest))
                return replace(server, longest_tried=rough_tokens(_FILLER * fillers)), []
            longer = server.unchecked(_FILLER * (fillers + 7)).prompt_tokens
        except (Rejected, Broken):
            return server, []
        cut_to = (long - 2, long + 2) if longer == long else (min(long, longer) / 2, np.inf)
        cuts = "The server cuts a long prompt to {tokens} tokens, and does not say so. Each reply is checked for that."
        return replace(server, cut_to=cut_to), [Finding("server_cuts", cuts, tokens=f"{long:,}")]


def made_up(server: Server) -> list[str]:
    """Some are made of the question's own words, so that each answer is likely to be given."""
    question = " ".join(server.prompt.replace(PLACE, " ").split())[-200:]
    told = [f"{question} The answer is {answer}." for answer in server.answers[:_SENTINELS]]
    return [*_MADE_UP, *told, " ".join(_MADE_UP), " ".join(reversed(_MADE_UP[::2]))]


def with_sentinels(server: Server, reference: np.ndarray) -> Server:
    """The made-up notes that it scores lowest and highest, in that order."""
    order, notes = np.argsort(reference[:, -1], kind="stable"), made_up(server)
    ends = [*order[: _SENTINELS // 2], *order[-_SENTINELS // 2 :]]
    return replace(server, sentinels={notes[number]: reference[number] for number in ends})


def _with_room(server: Server, tokens: int) -> Server:
    """For a reply of so many tokens. A way that must allow for reasoning is left alone."""
    more = {"max_tokens": tokens} if "max_tokens" in server.parameters else {}
    return replace(server, parameters=server.parameters | more, for_words=server.parameters | more)


def _negotiated(server: Server) -> tuple[Server, list[Finding]]:
    for way in _WAYS:
        try:
            first = (server := replace(server, parameters=way, for_words=way)).unchecked(_MADE_UP[0], at_first=True)
            break
        except Rejected as refusal:
            if isinstance(refusal, TooLong) or way is _WAYS[-1]:
                raise
    server, held, by_tokens = replace(server, model=first.model), 0.0, None
    if first.has_reasoned:
        readers, cause = [_with_room(server, _REASONED)], "reasons before it answers"
    else:
        readers, cause = [server, _with_room(server, _LONG)], "gives no log probabilities"
        if by_tokens := next(_giving_log_probabilities(server), None):
            logs = np.array([reply.by_tokens(server.answers) for reply in by_tokens.replies(_MADE_UP[:3])])
            if (held := np.median(np.nansum(np.exp(logs), axis=1))) >= _LEAST_HELD:
                return by_tokens, []
            cause = "does not begin with an answer"
    for reader in readers:
        with suppress(TooLong):
            if sum(not reader.read(reply)[1] for reply in reader.replies(_MADE_UP[:3])) > 1:
                return reader, [_in_words(cause)]
    if by_tokens and held:
        return by_tokens, []
    raise ModelError(
        f"on made-up notes, the model {cause}, and none of {', '.join(server.answers)} is found in its reply. Ask "
        "for just those answers in the prompt"
    )


def _giving_log_probabilities(server: Server) -> Iterator[Server]:
    """Some servers give those that are left after sampling, which at a temperature of 0 are all or nothing."""
    for top in _TOPS:
        for sampling in ({}, {"temperature": 1, "top_p": 1}):
            parameters = {key: 1 if key.endswith("tokens") else value for key, value in server.parameters.items()}
            with suppress(Rejected):
                tried = replace(server, top=top, parameters=parameters | sampling)
                if any(log < 0 for _, log in tried.unchecked(_MADE_UP[0]).top):
                    yield tried


def _in_words(cause: str) -> Finding:
    return Finding(
        "answers_alone",
        "The server's model {cause}, so only the answer that it gives is read. Its risk then has one value for each "
        "answer, and a deletion counts only if it changes the answer: expect a lower ROC AUC, wider intervals and less "
        "evidence.",
        cause=cause,
    )


def _require_both_ends_read(server: Server, characters: int) -> None:
    """Notes that it tells apart must still differ at either end of a long one."""
    notes, scores = list(server.sentinels), list(server.sentinels.values())
    filler = _FILLER * ((characters - max(map(len, notes))) // len(_FILLER) + 1)
    if not (filler and moved(scores[0], scores[-1], 2 * server.noise)):
        return

    def are_alike(texts: list[str]) -> bool:
        return bool(np.ptp(server.log_odds(server.replies(texts)), axis=0).max() <= 6 * server.noise + 1e-4)

    with suppress(Rejected, Broken):
        for texts in ([f"{note} {filler}" for note in notes], [filler + note for note in notes]):
            if are_alike([texts[0], texts[-1]]) and are_alike(texts):
                raise ModelError(
                    f"the server ignores one end of a note of {characters:,} characters, as the longest is. Give it a "
                    "longer context, or set max_characters to cut notes' ends"
                )
