"""How often the constructed models get their known answers, on synthetic data sets that no test uses."""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

import torch

from analysis.constructed_models import CONSTRUCTIONS, QUESTIONS
from analysis.judging import judge, leaderboard_of

DATA_SEEDS = range(3000, 3020)


def outcome(kind: str, data_seed: int) -> tuple[list[dict[str, str]], list[str], list[bool]]:
    """Each label's answers; and for the lowest seed, what it is told to show and whether chance's intervals hold 0."""
    answers, findings = judge(kind, data_seed)
    board = leaderboard_of(findings)
    control = board.query("method == 'random' and judged").dropna(subset="low")
    return (
        [{question: answer.answer for question, answer in of_label.items()} for of_label in answers],
        board.drop_duplicates("label")["recommendation"].tolist(),
        ((control["low"] <= 0) & (control["high"] >= 0)).tolist(),
    )


def show_answers() -> None:
    print("Right / undecided / wrong, on synthetic data\n")
    print(f"| Model | {' | '.join(QUESTIONS)} | Recommended |\n{'|---' * (2 + len(QUESTIONS))}|")
    every: Counter[str] = Counter()
    definite: Counter[str] = Counter()
    controls: list[bool] = []
    with ProcessPoolExecutor(initializer=torch.set_num_threads, initargs=(1,)) as pool:
        for kind, construction in CONSTRUCTIONS.items():
            found = list(pool.map(outcome, repeat(kind), DATA_SEEDS))
            cells = []
            for question, wanted in zip(QUESTIONS, construction.expected, strict=True):
                given = [answers[question] for labels, _, _ in found for answers in labels if wanted]
                counts = Counter("right" if one == wanted else one if one == "undecided" else "wrong" for one in given)
                cells.append(f"{wanted}: {counts['right']} / {counts['undecided']} / {counts['wrong']}" * bool(wanted))
                every += counts
                definite += counts if wanted in ("yes", "no") else Counter()
            shown = Counter(name for _, names, _ in found for name in names).most_common()
            controls += [holds for _, _, of_classes in found for holds in of_classes]
            print(f"| {kind} | {' | '.join(cells)} | {', '.join(f'{name} {n}' for name, n in shown)} |", flush=True)
    print(f"\nWrong: {every['wrong']} of {every.total()} answers.")
    print(f"Of {definite.total()} that should be yes or no: {dict(definite)}.")
    print(f"A random ranking's interval held 0 in {sum(controls)} of {len(controls)}.")
