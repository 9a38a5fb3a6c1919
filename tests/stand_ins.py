"""Servers on loopback that answer by a known rule, and checks of them."""

import re

import numpy as np
import pytest
from scipy.special import expit

import raysweep
from analysis.stand_in import completion
from tests.sweep.test_on_text import notes

PROMPT, SCORES_ONLY = "{text}\n\nIs the patient hot?", "audit.analyses=[]"


def fever(text):
    return 3.0 * ("fever" in text) - 3.0 * ("Cool" in text and "fever" not in text) + 0.2 * ("Gave" in text) - 0.5


def honest(request):
    response = completion(request, fever(request.prompt))
    if "numbered sentences" in request.prompt:
        return saying(response, "".join(re.findall(r"(\[\d+\]) (?:Has a fever|Cool)", request.prompt)))
    return response


def saying(response, content, **more):
    response.body["choices"][0]["message"] |= {"content": content, **more}
    return response


def without_logprobs(request):
    (response := honest(request)).body["choices"][0].pop("logprobs", None)
    return response


def is_a_note(request):
    return bool(re.search(r" at \d+\.|Has a fever\.|Cool to", request.prompt))


class StandIn:
    def __init__(self, answer):
        self.answer, self.requests = answer, []

    def __call__(self, request):
        self.requests.append(request)
        return self.answer(request)

    @property
    def notes(self):
        return [request.prompt for request in self.requests if is_a_note(request)]


def check(server, out, *overrides, frame=None, prompt=PROMPT):
    frame, url = notes(12, 4) if frame is None else frame, getattr(server, "url", server)
    return raysweep.check(
        url, frame, text="text", label="sick", prompt=prompt, out=out, overrides=["served_name=local", *overrides]
    )


def assert_scored_as_fever(results, frame=None):
    texts = (notes(12, 4) if frame is None else frame)["text"]
    assert np.stack(results.instances["predictions"])[:, 0] == pytest.approx(expit([*map(fever, texts)]), abs=1e-6)


def said(results):
    return " ".join(results.warnings)


def stored_outside_the_cohort(folder):
    files = [*folder.glob("parts/failure/*/*"), *folder.glob("sweeps/*"), *folder.glob("*.yaml")]
    return b"".join(file.read_bytes() for file in files)
