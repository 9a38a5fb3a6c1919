"""The rule that gives a statement its sources and a citation its answer, on a writer whose sources are known."""

from random import Random

import pytest

from raysweep.evidence.tracing import FROM_THE_SOURCE, NO_SOURCE, NOT_USED, USED, Pair, Tracer
from raysweep.models.writing.visit import SHORT
from tests.classifiers import Remembering
from tests.writers import Copier, dialogue

FACTS = ["Broke her wrist.", "Takes statins nightly.", "Lives by herself.", "Walks to work."]


def traced(replies, output, cited=(), writer=None):
    """Each statement's units, and the answers on the first one's citations."""
    pair = Pair(dialogue(replies), output, [{"statement": 0, "start": 0, "end": 1, "units": one} for one in cited])
    rows = list(Tracer(writer or Copier(), Remembering()).rows(pair))
    assert [row["status"] for row in rows] == [FROM_THE_SOURCE if row["source_starts"] else NO_SOURCE for row in rows]
    return [[pair.starts.index(start) for start in row["source_starts"]] for row in rows], rows[0]["citations"]


def test_a_copy_a_blend_and_a_contradiction_have_their_units_and_an_invention_has_none():
    output = "Takes statins nightly. Broke her wrist, walks to work. Never takes statins. Keeps three ferrets."
    assert traced(FACTS, output)[0] == [[1], [0, 3], [1], []]


@pytest.mark.parametrize("times", [2, 3, 4])
def test_a_fact_that_is_repeated_has_every_saying_though_none_has_a_drop(times):
    assert traced([*FACTS[1:], *FACTS[:1] * times], FACTS[0])[0] == [[*range(3, 3 + times)]]


@pytest.mark.parametrize(
    ("whole", "without", "alone", "is_traced"),
    [(4.5, -10, 5, False), (5.5, 2, 3, True), (5.5, 3, 3, False), (-2, -2.5, 13, True), (5, 6, 13, False)],
)
def test_a_drop_counts_only_where_the_source_or_the_unit_makes_the_statement_likelier(whole, without, alone, is_traced):
    class Given(Copier):
        def scores(self, asked):
            by_units = {(True, True): whole, (False, True): without, (True, False): alone, (False, False): 0}
            return enumerate([by_units[FACTS[0] in source, FACTS[1] in source]] for source, _ in asked)

    assert (0 in traced(FACTS[:2], "So.", writer=Given())[0][0]) == is_traced


def test_only_the_citation_that_was_drawn_on_is_used():
    replies = [*FACTS, "Her cat."]
    assert traced(replies, FACTS[1], [[1], [2], []])[1] == [USED, NOT_USED, NOT_USED]
    assert traced(replies, FACTS[0], [[4]])[1] == [NOT_USED]  # it shares a word, which the true source has too
    assert traced(replies, FACTS[1], [[0, 1, 2, 3, 4], [1, 2]])[1] == [NOT_USED] * 2


def test_a_long_source_is_searched_from_coarse_to_fine_for_a_fraction_of_the_reading():
    rng = Random(0)
    for size in (SHORT + 1, 60, 200):
        replies, writer = [f"Aa{n} bb{n} cc{n}." for n in range(size)], Copier()
        chosen = rng.sample(range(size), 4)
        output = " ".join([*(replies[n] for n in chosen), "Keeps three ferrets."])
        assert traced(replies, output, writer=writer)[0] == [*([n] for n in chosen), []]
    assert sum(map(len, writer.read)) < 0.2 * size * len(dialogue(replies))


def test_a_cited_unit_is_tested_even_where_the_search_would_pass_it_by():
    replies = [f"Aa{n} bb{n} cc{n}." for n in range(60)]
    output = "Aa0 bb0 cc0 aa9 bb9 cc9 aa20 bb20 cc20 aa31 bb31 cc31 aa42 bb42 cc42 aa59 bb59."
    assert 59 not in traced(replies, output)[0][0]
    assert traced(replies, output, [[59]])[1] == [USED]


def test_each_variant_is_read_once_for_all_the_statements():
    writer = Copier()
    traced(FACTS, " ".join(FACTS), writer=writer)
    assert len(writer.read) == len(set(writer.read)) == 2 + 2 * len(FACTS)


@pytest.mark.parametrize("method", ["loo", "surrogate", "overlap"])
def test_each_method_ranks_a_statements_source_first(method):
    scores = Tracer(Copier(), Remembering()).scores(Pair(dialogue(FACTS), " ".join(FACTS[::-1])), method)
    assert scores.argmax(axis=1).tolist() == [3, 2, 1, 0]
