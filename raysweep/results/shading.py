"""The colour of a unit's weight, in a notebook."""

_FOR, _AGAINST = "213, 94, 0", "0, 114, 178"
_DEEPEST = 0.7


def shade(weight: float, peak: float) -> str:
    return f"background: rgba({_AGAINST if weight < 0 else _FOR}, {_DEEPEST * abs(weight) / (peak or 1):.2f})"
