"""How one server is asked one question, with the checks that every reply must pass."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raysweep.models.custom.protocol import ModelError
from raysweep.models.link import SOFTMAX
from raysweep.models.noise import moved, noise_of
from raysweep.models.patience import RETRIES, pause
from raysweep.models.prompted.question import PLACE
from raysweep.models.served.endpoint import Endpoint, TooLong
from raysweep.models.served.replies import Reply

MOST_TOKENS = 1.3
"""For each that `rough_tokens` counts."""
_ROUGH_TOKEN = re.compile(rb" ?[A-Za-z]{1,4}| ?\S|\s{1,4}")
_SEAM = 2  # the tokens that dividing a note may add
_SECOND_OPINIONS = 5


class Changed(ModelError):
    def __init__(self) -> None:
        super().__init__(
            "the server's model changed during the run, so its latest answers are discarded. Run it again when the "
            "server is settled"
        )


def rough_tokens(text: str) -> int:
    return len(_ROUGH_TOKEN.findall(text.encode()))


@dataclass(frozen=True, kw_only=True)
class Server:
    endpoint: Endpoint
    name: str
    prompt: str
    answers: Sequence[str]
    chat: bool = True
    system_prompt: str | None = None
    extra_body: dict[str, Any] = field(default_factory=dict)
    # The rest is found out by trying.
    parameters: dict[str, Any] = field(default_factory=dict)
    for_words: dict[str, Any] = field(default_factory=dict)
    """The parameters for a reply that is to be read."""
    top: int = 0
    """How many log probabilities it is asked for. With none, its words are read."""
    model: str | None = None
    """The name in its replies."""
    sentinels: dict[str, np.ndarray] = field(default_factory=dict)
    """Made-up notes, and the log odds that they had."""
    noise: float = 0
    longest_tried: float = np.inf
    """The `rough_tokens` of a prompt that it is known to read whole, or else to refuse."""
    cut_to: tuple[float, float] = (np.inf, np.inf)
    """The least and the most tokens that it reports for a prompt that it has cut."""

    def logs(self, note: str) -> tuple[np.ndarray, bool]:
        """Each answer's log probability, and whether any is only a bound."""
        return self.read(self.reply(note))

    def read(self, reply: Reply) -> tuple[np.ndarray, bool]:
        if self.top and (reply.has_reasoned or (reply.text.strip() and not reply.top)):
            raise ModelError("the server has stopped giving the log probabilities of its answers")
        logs = reply.by_tokens(self.answers) if self.top else reply.by_words(self.answers)
        return np.nan_to_num(logs, nan=reply.most_unlisted), bool(np.isnan(logs).any())

    def reply(self, note: str) -> Reply:
        """Raises `TooLong` unless the server has read it all."""
        reply, (least, most) = self.unchecked(note), self.cut_to
        if self.model not in (None, reply.model):
            raise Changed
        is_untried = MOST_TOKENS * rough_tokens(self.prompt + note) > self.longest_tried
        if is_untried or least <= reply.prompt_tokens <= most:
            # The halves of a note that was cut come to more than the whole.
            middle = space if (space := note.rfind(" ", 0, len(note) // 2)) > len(note) // 4 else len(note) // 2
            first, second, bare = (self.unchecked(part).prompt_tokens for part in (note[:middle], note[middle:], ""))
            if first + second - bare > reply.prompt_tokens + _SEAM:
                raise TooLong("the server cut a prompt that was too long for it")
        return reply

    def request(self, note: str) -> tuple[str, dict[str, Any]]:
        """Its route and its body."""
        prompt, system = self.prompt.replace(PLACE, note), self.system_prompt
        body = self.parameters | self.extra_body | {"model": self.name, "stream": False}
        if self.chat:
            opening = [{"role": "system", "content": system}] if system else []
            body["messages"] = [*opening, {"role": "user", "content": prompt}]
            body |= {"logprobs": True, "top_logprobs": self.top} if self.top else {}
        else:
            body["prompt"] = f"{system}\n\n{prompt}" if system else prompt
            body |= {"logprobs": self.top} if self.top else {}
        return "chat/completions" if self.chat else "completions", body

    def unchecked(self, note: str, *, at_first: bool = False) -> Reply:
        route, body = self.request(note)
        for failures in range(RETRIES + 1):
            time.sleep(pause(failures))
            if not (reply := Reply.of(self.endpoint.call(route, body, at_first=at_first))).is_withheld:
                return reply
        raise ModelError("the server keeps withholding a reply, as a content filter does")

    def replies(self, notes: Sequence[str]) -> list[Reply]:
        by_number = dict(self.endpoint.side_by_side(self.reply, notes))
        return [by_number[number] for number in range(len(notes))]

    def log_odds(self, replies: Sequence[Reply]) -> np.ndarray:
        """(replies, answers)"""
        return SOFTMAX.log_odds(np.array([self.read(reply)[0] for reply in replies]))

    def require_unchanged(self) -> None:
        notes, before = list(self.sentinels), np.array(list(self.sentinels.values()))
        for number in np.flatnonzero(moved(self.log_odds(self.replies(notes)), before, self.noise)):
            again = self.log_odds(self.replies([notes[number]] * _SECOND_OPINIONS))
            if moved(np.median(again, axis=0), before[number], max(self.noise, noise_of(again[:, None]))):
                raise Changed
