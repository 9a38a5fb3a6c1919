"""The tables that are worked out last, from whole audits. A manifest lists their parts."""

from dataclasses import dataclass

import pyarrow as pa

from raysweep.store import migrate, schemas
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store


@dataclass(frozen=True)
class Judgement:
    kind: str
    """Of its parts."""
    field: str
    schema: pa.Schema

    def parts(self, manifest: Manifest) -> dict[str, str]:
        """By the id of the configuration or the trial that owns each."""
        return getattr(manifest, self.field)

    def rows(self, store: Store, part: str) -> pa.Table:
        """With any columns that have been added since they were stored."""
        rows = store.table(self.kind, part, "rows").to_pylist()
        return pa.Table.from_pylist([*map(migrate.judgement, rows)], self.schema)


JUDGEMENTS = {
    "verdicts": Judgement("verdict", "verdicts", schemas.VERDICTS),
    "leaderboard": Judgement("leaderboard", "leaderboards", schemas.LEADERBOARD),
    "external_verdicts": Judgement("verdict", "external_verdicts", schemas.EXTERNAL_VERDICTS),
    "external_leaderboard": Judgement("leaderboard", "external_leaderboards", schemas.EXTERNAL_LEADERBOARD),
}
