"""What `raysweep.load` gives for a model that writes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd

from raysweep import limits
from raysweep.data.text.citations import BadCitations, Citing
from raysweep.errors import InputError
from raysweep.evidence.tracing import Pair, Tracer
from raysweep.families.base import Shared
from raysweep.families.opening import open_model
from raysweep.inference.model import TURN, checked_note
from raysweep.inference.opened import moved
from raysweep.jobs import load_manifest
from raysweep.jobs.statements import StatementAudit
from raysweep.models import devices
from raysweep.models.custom.protocol import refusing
from raysweep.models.process import state_kept, torch_as_usual
from raysweep.results.frames import Results
from raysweep.results.statements import Traced
from raysweep.space.load import validated
from raysweep.space.tasks import VisitsTable
from raysweep.store.files import MemoryFiles
from raysweep.store.manifest import Manifest, sweep_ids
from raysweep.store.memory import StoredMemory
from raysweep.store.parts import table_path


class WritingModel:
    """An audited model and its prompt, in memory. Calls take turns, and it writes nothing down."""

    def __init__(self, out: str, manifest: Manifest, audit: StatementAudit, given: Any) -> None:
        self.trial_id, self._title, self._task = audit.id, audit.title, manifest.task(audit.task)
        self._keys = validated(VisitsTable, manifest.space["tasks"][audit.task], "The stored space")
        entry, keys = (
            self._task.imported[audit.encoder],
            next(one for one in self._keys.models if one.name == audit.encoder),
        )
        keys, paths = moved(keys, manifest, entry, out, given)
        with TURN, state_kept():
            opened = open_model(keys, self._task.form, paths).for_cohort(None, ())
            self._writer = Shared.opened(opened.for_workers).on("cpu" if devices.gpu_fault() else devices.GPU)
        if opened.entry.model_id != entry.model_id:
            raise InputError(f"This is not the model that was audited as {audit.encoder}. Name that one as `model`.")

    @classmethod
    def find(cls, out: str, prefix: str, given: Any) -> Self | None:
        """As the latest sweep that has it describes it."""
        store, prefix = Results.open(out).store, prefix.strip().lower()
        start = table_path("statements", prefix).removesuffix(".parquet")
        if not prefix or not any(f"statements/{name}".startswith(start) for name in store.files.names("statements")):
            return None
        manifests = (load_manifest(store, out, sweep) for sweep in reversed(sweep_ids(store)))
        audits = [(one, audit) for one in manifests for audit in one.of(StatementAudit) if audit.id.startswith(prefix)]
        if len({audit.id for _, audit in audits}) > 1:
            raise InputError(f"{out}: several models' ids start with '{prefix}'. Give more of it.")
        return cls(out, *audits[0], given) if audits else None

    def __repr__(self) -> str:
        return f"<raysweep model {self.trial_id}: {self._title}>"

    def evidence(self, source: str, output: str | None = None, *, citations: Any = None) -> Traced:
        """What each statement drew on, which is not whether it is true. With no `output`, the model writes one.

        `citations` are as in a cell of that column.
        """
        _checked(*([source] if output is None else [source, output]))
        with self._tracer() as tracer:
            if writes := output is None:
                self._writer.require_room(source, [])
            pair = Pair(source, self._writer.write(source)[0] if output is None else output)
            rows = list(tracer.rows(Pair(source, pair.output, self._cited(pair, citations))))
        task = self._task.model_copy(update={"writes": writes, "synthetic": False})
        return Traced.of(self._title, task, source, pair.output, pd.DataFrame(rows))

    def scores(self, source: str, output: str, method: str = "loo") -> pd.DataFrame:
        """A row for each statement and a column for each unit of the source, both by their starts."""
        pair, methods = Pair(*_checked(source, output)), ["loo", "surrogate", "overlap"]
        methods += ["attention"] if self._writer.has_attention else []
        if method not in methods or not pair.statements:
            raise InputError(f"This needs an output with a statement, and a `method` among {', '.join(methods)}.")
        with self._tracer() as tracer:
            self._writer.require_room(source, [statement.text for statement in pair.statements])
            scores = tracer.scores(pair, method)
        return pd.DataFrame(scores, [statement.start for statement in pair.statements], pair.starts)

    @contextmanager
    def _tracer(self) -> Iterator[Tracer]:
        memory = self._writer.vouching(StoredMemory(MemoryFiles(), self.trial_id))
        with TURN, torch_as_usual(), refusing(self._title):
            yield Tracer(self._writer, memory)
            memory.sync()  # which sees whether a server's model has changed

    def _cited(self, pair: Pair, given: Any) -> list[dict[str, Any]]:
        keys = self._keys
        citing = Citing(pair.source, pair.starts, pair.output, pair.statements, keys.cited_by, keys.cited_from)
        are_marked = keys.citations and keys.citations == keys.output
        if isinstance(given, np.ndarray):  # as pandas reads a list, and those within it
            given = json.dumps(given, default=np.ndarray.tolist)
        is_given = not (pd.api.types.is_scalar(given) and pd.isna(given))
        try:
            cited = citing.given(given) if is_given else citing.within_the_output() if are_marked else []
        except BadCitations as fault:
            raise InputError(f"citations: {fault}.") from None
        return [citation._asdict() for citation in cited]


def _checked(*texts: Any) -> list[Any]:
    for number, text in enumerate(texts, start=1):
        if len(checked_note(number, text, strips=False)) > limits.VISIT_CHARACTERS:
            raise InputError(f"A source or an output may have at most {limits.VISIT_CHARACTERS:,} characters.")
    return list(texts)
