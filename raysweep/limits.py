"""The most that raysweep takes in. Each is far above real use; `docs/space.md` lists them."""

DOCUMENT_CHARACTERS = 10_000_000
VISIT_CHARACTERS = 1_000_000
"""Of a source, and of what was generated from it."""
LINE_CHARACTERS = 64_000_000  # JSON may spell a character in six
ROWS = 25_000_000
"""Of a table that is read whole. Events, MIMIC and new notes are read a part at a time."""
LIST_LENGTH = 20_000
"""Of any list in a space, and so the number of a task's labels."""
TRIALS = 50_000
GRID_CELLS = 2_000_000_000
CLASSES, CLASS_NAME_CHARACTERS = 500, 100

LEAST_COUNT = 11
"""Of patients, for a count or a name to be shown."""

YAML_BYTES = 1_000_000
YAML_DEPTH = 20
YAML_VALUES = 500_000
"""Once aliases are written out."""

EXPANDED_BYTES = 20_000_000_000
EXPANSION_RATIO, ALWAYS_ALLOWED_BYTES = 200, 250_000_000
