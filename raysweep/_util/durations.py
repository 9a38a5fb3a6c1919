"""An estimate of time, in words."""


def in_words(seconds: float) -> str:
    if (minutes := round(seconds / 60)) >= 120:
        return f"about {seconds / 3600:.1f} hours"
    return "under a minute" if seconds < 60 else f"about {minutes} minute{'s' * (minutes > 1)}"
