from pathlib import Path
from pkgutil import resolve_name

import pytest

from tests.helpers import some
from tests.public_names import public_names

PROMISED = set(some((Path(__file__).parent / "public.txt").read_text().splitlines()))


def test_nothing_that_was_released_is_gone():
    assert PROMISED - set(public_names()) == set()


@pytest.mark.parametrize(
    "path",
    [
        "raysweep.audit.adversary:Adversary",
        "raysweep.audit.adversary:exact_adversary",
        "raysweep.audit.measures:jsd",
        "raysweep.audit.notebook:audit_model",
        "raysweep.notes.protocol:AttentionModel",
        "raysweep.temporal.black_box:Explainability",
        "raysweep.temporal.black_box:explainability",
    ],
)
def test_a_public_name_is_still_where_version_1_defined_it(path):
    package = "temporal" if "temporal" in path else "audit"
    assert resolve_name(path) is resolve_name(f"raysweep.{package}:{path.partition(':')[2]}")


def test_whatever_is_public_is_listed():
    """Adding a line to public.txt promises it for good."""
    assert set(some(public_names())) - PROMISED == set()
