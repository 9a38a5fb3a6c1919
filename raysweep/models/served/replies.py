"""What a server has said, and from that each answer's log probability."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from raysweep.models.custom.protocol import ModelError

LEAST_START = 3
"""A token that only begins an answer counts for it from so many characters."""
_DOUBT = 0.05  # the probability of each answer that a reply in words did not give
_WITHHELD = ("content_filter", "error", "abort")
_IMPOSSIBLE, _LEAST_LEFT = -100, 1e-6
_OPENING, _CLOSING = (
    re.compile(r"\s*(<think|<reasoning|\[THINK|<\|channel)"),
    re.compile(r"</think\w*>|</reasoning>|\[/THINK\]"),
)


@dataclass(frozen=True)
class Reply:
    text: str = field(repr=False)
    """After any reasoning."""
    top: list[tuple[str, float]] = field(repr=False)
    """The likeliest first tokens, with their log probabilities."""
    has_reasoned: bool
    is_finished: bool
    is_withheld: bool
    """Whether a filter or a fault has taken its place."""
    prompt_tokens: int
    """0 if the server does not say."""
    model: str

    @classmethod
    def of(cls, body: Any) -> Self:
        try:
            choice, usage = body["choices"][0], body.get("usage") or {}
            message = choice.get("message") or {"content": choice["text"]}
            *thoughts, text = _CLOSING.split(message.get("content") or "")
            is_thinking = bool(_OPENING.match(text))
            hidden = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
            apart = message.get("reasoning_content") or message.get("reasoning")
            return cls(
                text="" if is_thinking else text,
                top=[
                    (str(token), float(log)) for token, log in _first(choice) if log is not None and log > _IMPOSSIBLE
                ],
                has_reasoned=bool(thoughts or is_thinking or hidden or apart),
                is_finished=choice.get("finish_reason") != "length",
                is_withheld=choice.get("finish_reason") in _WITHHELD or (message.get("content") is None and not apart),
                prompt_tokens=int(usage.get("prompt_tokens") or 0),
                model=str(body.get("model") or ""),
            )
        except (LookupError, TypeError, ValueError, AttributeError):
            raise ModelError("the server's reply is not a completion in OpenAI's form") from None

    def by_tokens(self, answers: Sequence[str]) -> np.ndarray:
        """Each answer's log probability over its spellings, or NaN if none of them is among the top."""
        spelt = [(token.lstrip(" Ġ▁").casefold(), log) for token, log in self.top]
        logs = [
            [log for token, log in spelt if token == answer or (len(token) >= LEAST_START and answer.startswith(token))]
            for answer in (answer.strip().casefold() for answer in answers)
        ]
        return np.array([logsumexp(own) if own else np.nan for own in logs])

    def by_words(self, answers: Sequence[str]) -> np.ndarray:
        """The answer that it gives is nearly sure. NaN for all if there is none."""
        plain = [answer.strip().casefold() for answer in answers]
        either = f"(?<!\\w)({'|'.join(map(re.escape, sorted(plain, key=len, reverse=True)))})(?!\\w)"
        text = re.sub(rf"{either}\W*(?:or|/)\W*{either}", "", self.text.casefold())  # the question, echoed
        ways = [rf"^\W*{either}\**(?:[^\w ]|\s*$)", rf"(?s)^.*answer(?: is)?\W*{either}"]
        ways += [rf"{either}\W*$", rf"^\W*{either}"] if self.is_finished else []
        if not (said := next(filter(None, (re.search(way, text) for way in ways)), None)):
            return np.full(len(answers), np.nan)
        return np.log([1 - _DOUBT if answer == said[1] else _DOUBT / (len(answers) - 1) for answer in plain])

    @property
    def most_unlisted(self) -> float:
        """The greatest log probability that a token outside the top can have."""
        logs = np.array([log for _, log in self.top])
        return float(min(logs.min() if self.top else np.log(_DOUBT), np.log(max(1 - np.exp(logs).sum(), _LEAST_LEFT))))


def _first(choice: dict[str, Any]) -> list[tuple[Any, Any]]:
    """In chat's shape, which llama.cpp's completions have too, or else in the older one."""
    logs = choice.get("logprobs") or {}
    if tokens := logs.get("content"):
        return [(one["token"], one["logprob"]) for one in tokens[0].get("top_logprobs") or tokens[:1]]
    return list(((logs.get("top_logprobs") or [{}])[0] or {}).items())
