"""Fitting the template `speed` to a Python project that is in the folder already."""

import json
import os
import re
import string
import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from evoalloc.starter import Template
from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation.sandbox.workspace import listing
from evoalloc_core.evaluation.snapshot import MAX_FILES
from evoalloc_core.problems.git import GitIgnored
from evoalloc_core.problems.patterns import is_test
from evoalloc_core.problems.seeds import text_of

_NOT_THE_CODE = re.compile(
    r"(docs?|examples?|bench(marks?)?|scripts?|tools?|build|dist|testing|setup|noxfile|fabfile|tasks|manage"
    r"|versioneer|evaluator|evoalloc_\w+|_.*)"
)
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


@dataclass(frozen=True)
class Project:
    """What is guessed of a project. Nothing in it is run."""

    code: list[Path]
    """Its packages or, if it has none, its modules."""
    tests: list[Path]
    environment: Path | None
    """Its virtual environment, as a path from the folder if it is inside."""


def fitted(template: Template, folder: Path) -> Template:
    """Only the benchmark, the evaluator and the settings, for a project. With none, the whole example."""
    if not any(folder.glob("[!.]*")):
        return template
    if not (project := _survey(folder)):
        note = "No Python code was found, so this is an example. For other languages, see docs/timing.md."
        return template.model_copy(update={"notes": [note]})
    if taken := [name for name in ("evoalloc.yaml", "evoalloc.yml") if (folder / name).exists()]:
        raise BadInput(f"{folder / taken[0]} exists already, and was left as it is. Edit it, or remove it.")
    benchmark, evaluator = (_free_name(folder, stem) for stem in ("benchmark", "evaluator"))
    files = [f"{path}/**/*.py" if not path.suffix else str(path) for path in project.code]
    gate = _gate(folder, project)
    shared = [benchmark, *map(str, project.code)]
    changes: dict[str, dict[str, object]] = {
        "files": {"files": files, "evaluator": evaluator if evaluator != "evaluator.py" else None},
        "gate": {"gate": gate, "python": project.environment and str(project.environment)},
        "share": {"share": shared},
        "agent.share": {"agent.share": _for_an_agent(folder, project)},
    }
    stub = string.Template(Path(__file__).with_name("project_benchmark.txt").read_text("utf-8"))
    harness = template.texts["evaluator.py"].replace("benchmark.py", benchmark)
    return Template(
        files={
            benchmark: "the work that is timed",
            evaluator: template.files["evaluator.py"],
            "evoalloc.yaml": template.files["evoalloc.yaml"],
        },
        texts={
            benchmark: stub.substitute(package=project.code[0].stem, file=benchmark),
            evaluator: harness.replace('"benchmark"', f'"{Path(benchmark).stem}"'),
            "evoalloc.yaml": _with_settings(template.texts["evoalloc.yaml"], changes),
        },
        notes=[
            "Guessed, in evoalloc.yaml",
            f"  may change   {', '.join(files)}",
            f"  tests        {' '.join(gate[2:]) or 'none found: give their command as evaluation.gate'}",
            f"  environment  {project.environment or 'none found: give yours as evaluation.python'}",
        ],
        next=[
            f"Write make_input() and run() in {benchmark}, then:",
            "evoalloc check {folder}",
            "evoalloc run {folder} --model openai/gpt-5-mini --budget 20",
        ],
    )


def _survey(folder: Path) -> Project | None:
    ignored = GitIgnored(folder)

    def wanted(entry: os.DirEntry[str]) -> bool:
        return (
            entry.name[0] != "."
            and os.access(entry, os.R_OK)
            and os.path.relpath(entry, folder) not in ignored
        )

    entries = islice(listing(folder, set(), wanted), MAX_FILES)
    sources = [Path(name) for name, _ in entries if name.endswith(".py")]
    tests = [path for path in sources if is_test(str(path)) and "test" in path.stem.lower()]
    code = _code(folder, [path for path in sources if not is_test(str(path))])
    return Project(code, tests, _environment(folder)) if code else None


def _code(folder: Path, sources: list[Path]) -> list[Path]:
    """What is in `src`, or else the outermost packages, or else the modules. The main one is first."""
    sources = [path for path in sources if not _NOT_THE_CODE.fullmatch(Path(path.parts[0]).stem)]
    found = [Path(*path.parts[:2]) for path in sources if path.parts[0] == "src"]
    packages = {path.parent for path in sources if path.stem == "__init__"}
    found = found or [path for path in packages if packages.isdisjoint(path.parents)]
    found = found or [path for path in sources if len(path.parts) == 1]
    described = " ".join([folder.resolve().name, *(text_of(folder / name) for name in _PROJECT_FILES)])
    found = [path for path in found if path.stem.isidentifier() and path.stem != "__init__"]
    return sorted(set(found), key=lambda path: (-described.replace("-", "_").count(path.stem), path))


def _environment(folder: Path) -> Path | None:
    """One in the folder, or else the active one, unless that is EvoAlloc's own."""
    inside = sorted(folder.glob("*/pyvenv.cfg"), key=lambda path: (path.parent.name != ".venv", path))
    if inside:
        return Path(inside[0].parent.name)
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return Path(active) if active and Path(active).resolve() != Path(sys.prefix).resolve() else None


def _gate(folder: Path, project: Project) -> list[str]:
    """pytest, unless the environment lacks it and unittest can run every test."""
    tests = [path for path in project.tests if path.stem != "conftest"]
    if not tests:
        return []
    has_pytest = any((folder / (project.environment or sys.prefix)).glob("lib/*/site-packages/pytest"))
    texts = [text_of(folder / path) for path in project.tests]
    if not has_pytest and not any(re.search(r"pytest|^def test", text, re.MULTILINE) for text in texts):
        top = Path(os.path.commonpath([path.parent for path in tests]))
        is_found = top == Path() or (folder / top / "__init__.py").exists()
        return ["{python}", "-m", "unittest", *([] if is_found else ["discover", str(top)]), "--failfast"]
    # pytest passes over a file named tests.py unless it is given.
    named = [str(path) for path in tests] if all(path.stem in ("test", "tests") for path in tests) else []
    return ["{python}", "-m", "pytest", "-xq", "--tb=short", *named]


def _for_an_agent(folder: Path, project: Project) -> list[str]:
    """What it takes to run the tests: the packages, the tests with their data, and the project's settings."""
    paths = {
        *project.code,
        *project.tests,
        *(Path(name) for name in _PROJECT_FILES if (folder / name).exists()),
    }
    paths |= {above for path in project.tests for above in path.parents if is_test(f"{above}/")}
    return sorted(str(path) for path in paths if paths.isdisjoint(path.parents))


def _free_name(folder: Path, stem: str) -> str:
    is_taken = any(os.path.lexists(folder / name) for name in (stem, f"{stem}.py"))
    return f"evoalloc_{stem}.py" if is_taken else f"{stem}.py"


def _with_settings(text: str, changes: dict[str, dict[str, object]]) -> str:
    """The YAML text with the line of each key replaced by its settings, and its comment kept."""
    lines = []
    for line in text.splitlines():
        key, comment = line.partition(":")[0].strip(), line.partition("  #")[2]
        if key not in changes:
            lines.append(line)
            continue
        for name, value in changes[key].items():
            if name == key or value:
                setting = f"{line.partition(key)[0]}{name}: {json.dumps(value, ensure_ascii=False)}"
                lines.append(setting + f"  #{comment}" * (name == key))
    return "\n".join(lines) + "\n"
