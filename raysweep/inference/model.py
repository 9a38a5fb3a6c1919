"""What `raysweep.load` gives."""

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep import limits
from raysweep._util.log import log
from raysweep.data.text import markup
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError, counted
from raysweep.evidence.answer import Evidence
from raysweep.inference.new_examples import NewExamples
from raysweep.inference.opened import OpenedClassifier
from raysweep.inference.predictor import Part, Predictor
from raysweep.models.custom.protocol import refusing
from raysweep.models.custom.shipped_code import Unpacked
from raysweep.models.process import state_kept, torch_as_usual
from raysweep.space.load import Overrides, as_assignments

# One for all models, as torch's settings and the tokeniser belong to the process.
TURN = threading.RLock()
_FILE_NAME = re.compile(r"(?i).{1,255}\.(?:[ct]sv|txt|parquet|jsonl?|xlsx?|gz|zip)")


class Model:
    """A stored classifier, in memory. Any thread may call it, and calls take turns. It writes nothing down."""

    def __init__(self, out: str, trial: str, given: Any) -> None:
        with TURN, state_kept():
            self._opened = OpenedClassifier.find(out, trial, given)
            self._stored = stored = self._opened.stored
            first = stored.form.inputs(self._opened.test_set.taken(np.zeros(1, int)))
            with refusing(stored.card.encoder):
                self._opened.finder_for(first).prepare(first)
            self._unpacked = Unpacked()
        self.trial_id, self.labels = stored.card.trial_id, list(stored.task.labels)

    def __repr__(self) -> str:
        return f"<raysweep model {self.trial_id}: {self._stored.card.title}>"

    def predict(
        self,
        data: str | Iterable[str] | pd.DataFrame | PathLike[str],
        *,
        explain: bool = False,
        evidence: bool = False,
        method: str | None = None,
        label: str | None = None,
        overrides: Overrides = (),
    ) -> pd.DataFrame:
        """The rows of `raysweep.predict`, for a note, a list of notes or a table."""
        with self._working():
            predictor = Predictor(self._opened, explain=explain, evidence=evidence, method=method, label=label)
            if (table := self._as_table(data)) is not None:
                rows = pa.concat_tables(predictor.tables(table, as_assignments(overrides)))
            else:
                notes, changed = self._notes(data)
                rows, predictor.tally = predictor.scored(Part(notes, [str(n + 1) for n in range(len(notes))], changed))
        for warning in predictor.warnings():
            log.warning(warning)
        return rows.to_pandas(use_threads=False)

    def evidence(
        self, patient: str | pd.DataFrame | PathLike[str], *, label: str | None = None, overrides: Overrides = ()
    ) -> Evidence:
        """For a note, or one patient's rows. Several labels need a `label`. Of classes, it takes the likeliest flag."""
        task = self._stored.task
        with self._working():
            labels, (inputs, changed) = list(self._stored.labels_asked(label)), self._one(patient, overrides)
            if len(labels) > 1 and not task.exclusive:
                raise InputError(f"Name a `label`: one of {', '.join(task.labels)}.")
            if len(labels) > 1:
                (log_odds,), lines = self._opened.finder_for(inputs).applied.log_odds(inputs), self._stored.lines
                labels = [int((lines.flags(log_odds) + lines.risk(log_odds)).argmax())]
            (found,) = self._opened.evidence(inputs, labels).values()
        return replace(found, text=changed[0] if changed else None)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with TURN, torch_as_usual(), self._unpacked.in_place(), refusing(self._stored.card.encoder):
            yield

    def _as_table(self, data: Any) -> pd.DataFrame | Path | None:
        """None for notes."""
        if isinstance(data, pd.DataFrame):
            return data
        if isinstance(data, PathLike):
            return Path(data).expanduser()
        # A string may come from a request, so it is never opened.
        if not self._stored.form.is_text:
            raise InputError(f"This model takes a data frame or a pathlib.Path, and was given a {type(data).__name__}.")
        if isinstance(data, str) and _FILE_NAME.fullmatch(data):
            raise InputError("A string is taken as a note, and this one is a file's name. Give it as a pathlib.Path.")
        return None

    def _notes(self, data: Any) -> tuple[list[str], Sequence[str | None] | None]:
        """As the model is to read them; and if its task strips markup, those that this has changed."""
        given = list(data) if isinstance(data, Iterable) and not isinstance(data, str | bytes | dict) else [data]
        if not given:
            raise InputError("The list of notes is empty.")
        strips = getattr(self._stored.keys, "strips_markup", False)
        notes = [checked_note(number, note, strips=strips) for number, note in enumerate(given, start=1)]
        return notes, [None if new == old else new for new, old in zip(notes, given, strict=True)] if strips else None

    def _one(self, patient: Any, overrides: Overrides) -> tuple[Any, Sequence[str | None] | None]:
        if (table := self._as_table(patient)) is None:
            return self._notes([patient])
        reader = NewExamples.like(self._stored, table, as_assignments(overrides), [])
        parts = list(reader)
        if (count := sum(len(part.examples) for part in parts)) != 1:
            raise InputError(
                f"These rows hold {counted(count, 'example')}. For several, use predict(…, evidence=True)."
            )
        for warning in reader.warnings:
            log.warning(warning)
        return self._stored.form.inputs(parts[0]), reader.counted_in(parts[0]) if isinstance(parts[0], Cohort) else None


def checked_note(number: int, note: Any, *, strips: bool) -> str:
    if not isinstance(note, str):
        raise InputError(f"Note {number}: expected text, and got a {type(note).__name__}.")
    if len(note) > limits.DOCUMENT_CHARACTERS:
        raise InputError(f"Note {number}: it is over the limit of {limits.DOCUMENT_CHARACTERS:,} characters.")
    try:
        note.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"Note {number}, character {error.start + 1:,}: half of a surrogate pair is not text."
        ) from None
    if (plain := markup.plain(note) if strips else note) is None:
        raise InputError(f"Note {number}: {markup.DAMAGED}.")
    if not plain.strip():
        raise InputError(f"Note {number}: it has no text.")
    return plain
