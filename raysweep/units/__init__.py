"""The forms that a task's examples take, and the kinds of unit that are highlighted in them."""

from raysweep.units.base import Form, Units
from raysweep.units.columns import COLUMNS, ColumnsForm
from raysweep.units.notes import NOTES, WORDS
from raysweep.units.pieces import OF_MODELS
from raysweep.units.series import OF_SERIES, SERIES

FORMS: dict[str, Form] = {"notes": NOTES, "series": SERIES, "columns": ColumnsForm()}
UNITS: dict[str, Units] = {"words": WORDS, **OF_MODELS, **OF_SERIES, "columns": COLUMNS}
