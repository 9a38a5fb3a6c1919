from pathlib import Path

from tests.helpers import some
from tests.public_names import public_names

PROMISED = set(some((Path(__file__).parent / "public.txt").read_text().splitlines()))


def test_nothing_that_was_released_is_gone():
    assert PROMISED - set(public_names()) == set()


def test_whatever_is_public_is_listed():
    """Adding a line to public.txt promises it for good."""
    assert set(some(public_names())) - PROMISED == set()
