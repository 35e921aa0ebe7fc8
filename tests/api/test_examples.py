import re
import shlex
from pathlib import Path

from storage.query import select
from tests.support import runs

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def test_the_python_examples_run(python, prefect_url, store):
    examples = blocks(ROOT / "docs/python.md", "python")
    assert len(examples) == 4
    # One process, since importing Prefect takes seconds; a namespace each, so that each stands alone.
    said = python(f"for text in {examples!r}: exec(text, {{'__name__': '__main__'}})", prefect_url)
    assert "units of work" in said
    ended = runs.rows(store, "select allocator, status from runs order by all")
    assert [tuple(row.values()) for row in ended] == [("learned", "completed"), ("small-edits", "completed")]
    assert runs.rows(store, "from candidates where operator = 'nudge'")
    assert len(next(text for text in examples if "AskTell" in text).splitlines()) <= 30


def test_every_sql_example_runs(store, tmp_path):
    runs.run(store, runs.write_problem(tmp_path / "problem"), "first", budget=2)
    queries = []
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        commands = re.findall(r'evoalloc sql (?:--\S+ \S+ )*("[^"]+")', page.read_text(encoding="utf-8"))
        queries += [*blocks(page, "sql"), *(shlex.split(command)[0] for command in commands)]
    assert len(queries) > 10
    for query in queries:
        assert select(store, query).columns, query
