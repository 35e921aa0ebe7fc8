"""One evaluator that is a loop over cases, in each form that gives steps. Each counts the cases it begins."""

from tests.support.runs import write_problem

CASES = 12
_SHARED = """\
import os, runpy

def score_of(program_path, x):
    with open({count!r}, "a") as count:
        count.write(f"{{os.getpid()}} {{x}}\\n")
    return -abs(runpy.run_path(program_path)["f"](x) - (3 * x + 7))
"""
_LOOP = """
def evaluate(program_path):
    scores = []
    for x in range(1, 13):
        scores.append(score_of(program_path, x))
        {line}
    return {{"combined_score": sum(scores) / len(scores)}}
"""
FORMS = {
    "generator": ("\ndef evaluate(path):\n    for x in range(1, 13):\n        yield score_of(path, x)\n", {}),
    "report": (_LOOP.format(line="from evoalloc.kit import report; report(scores[-1])"), {}),
    "progress": (_LOOP.format(line="print(f'case {x}: score {scores[-1]!r}')"), {"progress": r"score (\S+)"}),
}


def write_loop(folder, form="generator", *, evaluator=None, **evaluation):
    """The problem's folder, the settings to run it with, and what gives each case begun, with its process."""
    count = folder / "count" / "cases"
    count.parent.mkdir(parents=True)
    count.touch()
    text, settings = FORMS[form]
    problem = write_problem(folder / "loop", evaluator=_SHARED.format(count=str(count)) + (evaluator or text))
    settings = {"evaluation": settings | evaluation, "sandbox": {"write": [str(count.parent)]}}
    return (
        problem,
        settings,
        lambda: [tuple(map(int, line.split())) for line in count.read_text().splitlines()],
    )
