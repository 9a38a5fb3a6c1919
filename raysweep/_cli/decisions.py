"""What to show for each task, as the sweep, the report and `check` all print it."""

from collections.abc import Iterable

from raysweep._cli.terminal import say, say_wrapped
from raysweep.results.decision import Decision
from raysweep.results.names import card_name


def show_decisions(decisions: Iterable[Decision]) -> None:
    for one in decisions:
        model = card_name(one.card) if one.card else ""
        show_headline(
            one.task.name + " (SYNTHETIC)" * one.task.synthetic, model, one.headline, one.reason, one.cautions
        )
    say("")


def show_headline(task: str, model: str, headline: str, reason: str, cautions: list[str]) -> None:
    say("")
    say_wrapped(f"{task}{f', by {model}' * bool(model)}: {headline}", style="bold")
    for sentence in (reason, *(f"But: {caution}" for caution in cautions)):
        say_wrapped(sentence, is_item=True)
