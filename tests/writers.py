"""A writer whose sources are known, as it finds a word likely just when it has read it, and visits to give it."""

import json
import re
import zlib
from random import Random

import pandas as pd

from analysis.stand_in import Response
from raysweep.models.writing import Writer

READ, UNREAD, REPLY = -0.1, -6.0, 0
PROMPT = "{text}\n\nWrite up."
_WORDS = [first + second for first in "ba ko mi tu re lo".split() for second in "dan fel gor hin jup kas".split()]  # noqa: SIM905


def words_of(text):
    return re.findall(r"\w+", text.lower())


class Copier(Writer):
    def __init__(self):
        self.read = []

    def scores(self, asked):
        self.read += [source for source, _ in asked]
        for number, (source, statements) in enumerate(asked):
            known = set(words_of(source))
            yield number, [sum(READ if word in known else UNREAD for word in words_of(one)) for one in statements]

    def require_room(self, source, statements):
        pass

    def write(self, source):
        raise NotImplementedError


def copying(request):
    """The same, as vLLM would serve it. It writes the patient's first reply."""
    body = request.body
    if request.path == "/tokenize":
        if "content" in body:
            return Response({"error": {"message": "prompt is required"}}, 400)
        tokens = [1 + zlib.crc32(word.encode()) for word in words_of(request.prompt)]
        return Response({"tokens": tokens + [REPLY] * ("messages" in body)})
    if body.get("echo"):
        known = set(body["prompt"][: body["prompt"].index(REPLY)])
        logs = [None, *(READ if token in known else UNREAD for token in body["prompt"][1:]), READ]
        return Response(
            {"choices": [{"logprobs": {"token_logprobs": logs}}], "usage": {"prompt_tokens": len(logs) - 1}}
        )
    reply = next(iter(re.findall(r"Patient: (.*)", request.prompt)), "Nothing.")
    choice = {"message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
    return Response({"model": "local", "choices": [choice], "usage": {"prompt_tokens": len(words_of(request.prompt))}})


def dialogue(replies):
    return "\n".join(f"Doctor: And then?\nPatient: {reply}" for reply in replies)


def visits(count=40, units=8, seed=0):
    """Each note copies two replies and invents a third statement. Each has a name that no other visit has.

    Its citations are `right`, or `wrong`, or `padded` with one more, or `marked` within the note; or `flooded` with
    repeats that would hide the invention's, or `sparse`.
    """
    rng, rows = Random(seed), []
    for number in range(count):
        words = rng.sample(_WORDS, 3 * units + 3)
        *replies, invented = (f"{' '.join(words[at : at + 3]).capitalize()}." for at in range(0, len(words), 3))
        first, second, *others = rng.sample(range(units), units)
        replies[first] = f"Zyxwv{'q' * number} {replies[first].lower()}"
        cited = {"right": [[first], [second]], "wrong": [others[:1], others[-1:]]}
        cited["padded"] = [[first, others[0]], [second, others[-1]]]
        cited |= {"flooded": [[first] * 9, [second] * 9, others[:1]], "sparse": [[first], []]}
        rows.append(
            {
                "visit": f"v{number}",
                "patient": f"p{number}",
                "talk": dialogue(replies),
                "first": first,
                "second": second,
            }
            | {"note": f"{replies[first]} {replies[second]} {invented}"}
            | {"marked": f"{replies[first]} [{first + 1}] {replies[second]} [{others[0] + 1}] {invented}"}
            | {name: json.dumps([[unit + 1 for unit in own] for own in (*its, [])[:3]]) for name, its in cited.items()}
        )
    return pd.DataFrame(rows)
