"""How often the constructed models get their known answers, on synthetic data sets that no test uses.

python -m analysis.verdict_benchmark
"""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

import torch

from analysis.constructed_models import EXPECTED, QUESTIONS, verdict

DATA_SEEDS = range(1000, 1020)

if __name__ == "__main__":
    print("Right / undecided / wrong, on synthetic data\n")
    print(f"| Model | {' | '.join(QUESTIONS)} |\n{'|---' * (1 + len(QUESTIONS))}|")
    every: Counter[str] = Counter()
    definite: Counter[str] = Counter()
    with ProcessPoolExecutor(initializer=torch.set_num_threads, initargs=(1,)) as pool:
        for kind, expected in EXPECTED.items():
            verdicts, cells = list(pool.map(verdict, repeat(kind), DATA_SEEDS)), []
            for question, wanted in zip(QUESTIONS, expected, strict=True):
                if wanted is None:
                    cells.append("any")
                    continue
                given = [found[question] for found in verdicts]
                counts = Counter("right" if one == wanted else one if one == "undecided" else "wrong" for one in given)
                cells.append(f"{wanted}: {counts['right']} / {counts['undecided']} / {counts['wrong']}")
                every += counts
                definite += counts if wanted in ("yes", "no") else Counter()
            print(f"| {kind} | {' | '.join(cells)} |", flush=True)
    print(f"\nWrong: {every['wrong']} of {every.total()}.")
    print(f"Yes or no reproduced: {definite['right']} of {definite.total()}.")
