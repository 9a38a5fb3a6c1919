"""No note from after the cut-off enters an example, however its time is written."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysweep.data.sources.notes_table import table_cohort
from raysweep.errors import InputError
from raysweep.space.tasks import NotesTable
from tests.data.sources.mimic.by_hand import DAY, INTIME, OUTTIME, Ward, removed

SEEDED = settings(derandomize=True, deadline=None, database=None)
# An instant near which each zone's clocks change. Havana's change at midnight, and Lord Howe's by half an hour.
CHANGES = {
    "America/New_York": ["2021-03-14 07:00", "2021-11-07 06:00"],
    "Europe/Berlin": ["2021-03-28 01:00", "2021-10-31 01:00"],
    "America/Havana": ["2021-03-14 05:00", "2021-11-07 05:00"],
    "Australia/Lord_Howe": ["2021-04-03 15:00", "2021-10-02 15:30"],
    "Asia/Kolkata": ["2021-06-01 18:30"],
}
MINUTES = st.integers(-30 * 4, 30 * 4).map(lambda quarter: timedelta(minutes=15 * quarter))


def cohort_of(times, cutoff, **keys):
    frame = pd.DataFrame({"at": times, "cutoff": cutoff, "stay": "a", "sick": 1})
    frame["text"] = [f"n{number}" for number in frame.index]
    task = NotesTable(path="x", text="text", labels="sick", example="stay", time="at", cutoff="cutoff", **keys)
    return table_cohort("ward", task, frame)


def kept(times, cutoff, **keys):
    return {int(word[1:]) for word in cohort_of(times, cutoff, **keys).texts([0])[0].split()}


def midnight(time):
    return time.replace(hour=0, minute=0, fold=0)


@pytest.mark.parametrize("typed", [False, True])
def test_midnight_is_the_writers(typed):
    times = ["2021-03-02T19:00-05:00", "2021-03-03T00:00-05:00", "2021-03-03T08:00-05:00"]
    spell = (lambda text: pd.to_datetime(text).tz_convert("America/New_York")) if typed else str
    assert kept([*map(spell, times[:2])], spell(times[2])) == {0}


@pytest.mark.parametrize(
    ("note", "cutoff", "keys"),
    [
        ("2021-03-03 08:30 GMT-0500", "2021-03-03 13:00 UTC", {}),
        ("3 March 2021 8:30 AM -0500", "3 March 2021 1:00 PM +0000", {}),
        ("2021-03-03 8 AM", "2021-03-03 08:30", {}),
        ("2021-03-03T05:00Z", "2021-03-03T13:00Z", {"time_zone": "america/new_york"}),
        ("2021-11-07 01:15 EST", "2021-11-07 01:30 EDT", {"time_zone": "America/New_York"}),
        ("2021-11-07T00:00-04:00", "2021-11-07T23:30-05:00", {}),
        ("2021-03-03 08:30 UTC -05:00", "2021-03-03 13:00 UTC", {}),
        ("2021-03-03 08:30 EST-0500", "2021-03-03 13:00 UTC", {}),
        ("2021-03-03-05:00", "2021-03-03T08:00-05:00", {}),
        ("1614747600000", "1614776400000", {"time_zone": "America/New_York"}),
        ("1614747600", "1614776400", {"time_zone": "America/New_York", "time_unit": "seconds"}),
        ("1614767400000", "2021-03-03 11:00", {"time_zone": "Europe/Berlin"}),
        ("44258", "44258.5", {"time_unit": "days"}),
        ("1614729600000", "1614772800000", {}),
        ("03MAR2021:00:00:00", "03MAR2021:14:05:00", {}),
    ],
)
def test_a_note_that_may_be_later_is_left_out(note, cutoff, keys):
    earlier = note.replace("2021", "2020").replace("442", "441").replace("16147", "16137")
    assert kept([earlier, note], cutoff, **keys) == {0}


def test_zone_names_that_differ_are_refused_and_one_name_is_harmless():
    assert kept(["2021-03-03 07:00 EST", "2021-03-03 09:00 EST"], "2021-03-03 08:00 EST") == {0}
    with pytest.raises(InputError, match=r"row 2, column 'at': its zone has another name .*`time_zone`"):
        kept(["2021-11-07 01:15 EDT", "2021-11-07 01:15 EST"], "2021-11-07 01:30 EDT")


def test_a_name_from_another_zone_is_refused_and_an_open_end_is_read():
    with pytest.raises(InputError, match="row 1, column 'at': its zone's name is not one of America/New_York's"):
        kept(["2021-03-03 09:00 PST"], "2021-03-03 10:00 EST", time_zone="America/New_York")
    assert kept(["2021-03-03 09:00", "9999-12-31"], "9999-12-31", time_zone="America/New_York") == {0}


def test_hours_since_admission_have_no_midnight_and_whole_ones_count_at_their_end():
    assert cohort_of([5.5, 0, 24, 30, 30.5], 30, time_unit="hours").texts([0])[0].split() == ["n1", "n0", "n2", "n3"]
    assert kept([7, 8], 8.5, time_unit="hours") == kept([7, 8], 8.5, time_unit="days") == {0}


def test_mimics_dates_that_were_moved_are_refused(tmp_path):
    (ward := Ward(tmp_path)).patient(1, note=None)
    for day in range(25):
        ward.note(1, "text", charttime=midnight(OUTTIME) - day * DAY + timedelta(hours=5))
    with pytest.raises(InputError, match="at the same hour"):
        ward.cohort("readmission")


def test_dates_that_were_moved_to_another_zone_are_refused():
    def read(frequency):
        times = pd.date_range("2021-03-01", periods=30, freq=frequency, tz="America/New_York").tz_convert("UTC")
        return cohort_of(times, times[-1] + DAY)

    assert len(read("7h").notes) == 30
    with pytest.raises(InputError, match="at the same hour"):
        read("D")


# How a local time is written, whether that loses nothing, and whether the task must then name its zone.
SPELLINGS = {
    "offset": (datetime.isoformat, True, False),
    "UTC": (lambda time: f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}", True, False),
    "words": (lambda time: f"{time:%d %b %Y %I:%M %p %z}", True, False),
    "typed": (pd.Timestamp, True, False),
    "date with an offset": (lambda time: midnight(time).isoformat(), False, False),
    "date moved to UTC": (lambda time: midnight(time).astimezone(UTC).isoformat(), False, True),
    "local": (lambda time: f"{time:%Y-%m-%d %H:%M}", False, True),
    "SAS": (lambda time: f"{time:%d%b%Y:%H:%M:%S}".upper(), False, True),
    "date": (lambda time: f"{time:%Y-%m-%d}", False, True),
}


@settings(SEEDED, max_examples=150)
@given(
    place=st.sampled_from([(zone, change) for zone, changes in CHANGES.items() for change in changes]),
    spellings=st.tuples(*[st.sampled_from(sorted(SPELLINGS))] * 2),
    shift=MINUTES,
)
def test_no_later_note_enters_from_a_plain_table(place, spellings, shift):
    zone, cutoff = ZoneInfo(place[0]), datetime.fromisoformat(place[1]).replace(tzinfo=UTC) + shift
    instants = [cutoff + timedelta(minutes=minutes) for minutes in (-6000, *range(-1560, 1561, 15))]
    (note, exact, needs_zone), (end, exact_end, end_needs_zone) = map(SPELLINGS.get, spellings)
    keys = {"time_zone": place[0]} if needs_zone or end_needs_zone else {}
    found = kept([note(instant.astimezone(zone)) for instant in instants], end(cutoff.astimezone(zone)), **keys)
    assert 0 in found
    assert all(instants[number] <= cutoff for number in found)
    if exact and exact_end:
        written = UTC if spellings[0] == "UTC" else zone
        timed = [one.astimezone(written) != midnight(one.astimezone(written)) for one in instants]
        assert found >= {number for number, one in enumerate(instants) if one <= cutoff and timed[number]}


MIMIC_SPELLINGS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%d", "%Y-%m-%d 00:00:00", "%Y-%m-%dT%H:%M:%SZ", "%d%b%Y:%H:%M:%S"]


@settings(SEEDED, max_examples=25)
@given(
    version=st.sampled_from([3, 4]),
    spellings=st.lists(st.sampled_from(MIMIC_SPELLINGS), min_size=1, max_size=2),
    stored=st.sampled_from([None, *MIMIC_SPELLINGS]),
    shift=MINUTES,
)
def test_no_later_note_enters_from_mimic(tmp_path_factory, version, spellings, stored, shift):
    ward, cutoff = Ward(tmp_path_factory.mktemp("ward"), version), OUTTIME + shift
    ward.patient(1, stay={"outtime": cutoff}, note=None)
    instants = [cutoff + timedelta(minutes=minutes) for minutes in (-3000, *range(-1560, 1561, 45))]
    for number, instant in enumerate(instants):
        saved = stored and (instant + timedelta(minutes=20)).strftime(stored)
        ward.note(1, f"n{number}", charttime=instant.strftime(spellings[number % len(spellings)]), storetime=saved)
    found = {int(word[1:]) for word in ward.cohort("readmission").texts([0])[0].split()}
    assert 0 in found
    assert all(instants[number] <= cutoff for number in found)


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m-%d 00:00:00"])
def test_a_mimic_note_with_only_a_date_counts_from_the_end_of_it(tmp_path, version, spelling):
    ward = Ward(tmp_path, version)
    ward.patient(1, note=None)
    for text, time in (("before", OUTTIME - DAY), ("unsure", OUTTIME), ("after", OUTTIME + DAY)):
        ward.note(1, text, charttime=time.strftime(spelling))
    cohort = ward.cohort("readmission")
    assert (cohort.texts([0]), removed(cohort, "notes")) == (["before"], {"After the cut-off": 2})
    assert "Left out 1 note from the day of the cut-off" in cohort.warnings[0]


def test_a_midnight_is_a_time_only_where_its_kind_of_note_has_no_more_than_chance_gives(tmp_path):
    ward = Ward(tmp_path)
    ward.patient(1, note=None)
    for hour in range(1, 24):
        ward.note(1, "timed", charttime=midnight(INTIME) + timedelta(hours=hour))
        ward.note(1, "timed", charttime=midnight(INTIME) + timedelta(hours=hour))
    ward.note(1, "true", charttime=midnight(OUTTIME))
    ward.note(1, "bare", charttime=OUTTIME.date())
    ward.note(1, "loaded", charttime=midnight(OUTTIME), category="Radiology")
    assert set(ward.cohort("readmission").texts([0])[0].split()) == {"timed", "true"}


def test_a_store_time_with_only_a_date_counts_from_the_end_of_it(tmp_path):
    ward = Ward(tmp_path)
    ward.patient(1, note="early")
    ward.note(1, "unsure", storetime=OUTTIME.date())
    assert ward.cohort("readmission", note_time="stored").texts([0]) == ["early"]


def test_mimic_with_an_offset_is_refused(tmp_path):
    ward = Ward(tmp_path)
    ward.patient(1)
    ward.note(1, "moved", charttime="2150-03-14T13:00:00+05:00")
    with pytest.raises(InputError, match=r"data row 2, column 'charttime': .* no other zone than UTC"):
        ward.cohort("readmission")
