"""CPU time of screening, early and late in 10,000 candidates: `python benchmarks/screening.py`.

Embeddings are random vectors, made here. All programs have the same constants, which is the worst case.
"""

import threading
import time

import numpy as np

from evoalloc_core.base.prompts import Prompts
from evoalloc_core.models import vectors
from evoalloc_core.models.request import Reply, Request
from evoalloc_core.records.tables import Candidate
from evoalloc_core.screening.screen import Screen
from evoalloc_core.screening.similarity import Similarity
from evoalloc_core.settings.search import ScreenSettings

COUNT, BATCH, SAMPLE, DIMENSIONS = 10_000, 8, 1_000, 1536
PYTHON = "def f(xs):\n    total = 0.0\n    for x in xs:\n        total += gN(x) * 0.5\n    return total\n"
C = """\
double f(double *xs, int n) {
  double total = 0;
  while (n--) total += gN(xs[n]);
  return total;
}
"""


def measure(filename: str, program: str, embedding_model: str | None) -> list[float]:
    """Milliseconds for each candidate."""
    settings, rng = ScreenSettings(embedding_model=embedding_model), np.random.default_rng(0)
    screen, similarity = Screen(filename, settings=settings), Similarity([filename], settings, Prompts())
    spent = []

    def ask(request: Request) -> Reply:
        return Reply(request.model, vectors.pack(rng.normal(size=DIMENSIONS)))

    for generation in range(COUNT // BATCH):
        batch = [
            Candidate(
                candidate_id=f"{generation}-{slot}",
                generation=generation,
                slot=slot,
                parent_id="seed",
                code=program.replace("N", f"_{generation}_{slot}"),
                operator="diff",
            )
            for slot in range(BATCH)
        ]
        began = time.process_time()
        checked = similarity.check([screen.check(c, program) for c in batch], ask, threading.Event())
        spent += [(time.process_time() - began) * 1000 / BATCH] * BATCH
        assert all(candidate.screen == "passed" for candidate in checked)
    return spent


if __name__ == "__main__":
    print("| five-line program | first 1,000 | last 1,000 |\n| --- | --- | --- |")
    for label, *case in [
        ("Python", "a.py", PYTHON, None),
        ("C", "a.c", C, None),
        ("Python, with embeddings", "a.py", PYTHON, "random"),
    ]:
        each = measure(*case)
        print(f"| {label} | {np.median(each[:SAMPLE]):.2f} ms | {np.median(each[-SAMPLE:]):.2f} ms |")
