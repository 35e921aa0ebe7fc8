"""Detecting which tool a folder was written for, and reading the configs that go with it."""

import re
from contextlib import suppress
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.problems import seeds
from evoalloc_core.problems.peers import openevolve, shinka
from evoalloc_core.problems.peers.config import Translation
from evoalloc_core.problems.peers.launcher import read_launcher
from evoalloc_core.problems.problem import NATIVE, OPENEVOLVE, SHINKA, SKYDISCOVER
from evoalloc_core.settings.files import read_text, read_yaml
from evoalloc_core.settings.run import Settings

TIMEOUT = 300
"""For a config that gives none. It is OpenEvolve's own."""
_SKY_SCRIPT = "evaluator/evaluator.py"


def style_of(folder: Path, ours: Settings) -> str:
    if ours.evaluation.command:
        return NATIVE
    usual = next((name for name in ("evaluator.py", "evaluate.py") if (folder / name).is_file()), None)
    evaluator = ours.problem.evaluator or usual
    if evaluator is None and (folder / _SKY_SCRIPT).is_file():
        return SKYDISCOVER
    source = ""
    with suppress(BadInput):  # loading the evaluator reports it
        source = read_text(folder / evaluator) if evaluator else ""
    if _imports(source, "skydiscover"):
        return SKYDISCOVER
    if _imports(source, "shinka") or (evaluator != "evaluator.py" and "results_dir" in source):
        return SHINKA
    return OPENEVOLVE if _imports(source, "openevolve") or seeds.named(folder, "initial_program") else NATIVE


def config_style(config: Path) -> str:
    """The tool that a config file was written for."""
    keys = shinka.KEYS if config.suffix == ".py" else read_yaml(config).keys()
    return SHINKA if shinka.KEYS & set(keys) else OPENEVOLVE if openevolve.KEYS & set(keys) else NATIVE


def translate(folder: Path, style: str, chosen: Path | None, ours: Settings) -> Translation:
    """The peer's conventions and config as settings. `chosen` replaces the folder's own config."""
    translation = Translation(ours)
    if style == NATIVE and not chosen:
        return translation
    _conventions(translation, folder, style)
    form = config_style(chosen) if chosen else style
    paths, others = _shinka_configs(folder, chosen) if form == SHINKA else _yaml_configs(folder, chosen)
    for path in paths:
        _read(translation, path, form)
    if form == SHINKA:
        shinka.translate(translation, folder)
    else:
        openevolve.translate(translation, paths[0].parent if paths else folder)
    whose = f"This folder is in {style}'s style." if style != NATIVE else f"The config is in {form}'s style."
    read = f"Read {' and '.join(path.name for path in paths)}." if paths else "No config was read."
    translation.notes.insert(0, f"{whose} {read}")
    if ignored := translation.ignored():
        translation.notes.append(f"Ignored: {', '.join(ignored)}.")
    if others and not chosen:
        translation.notes.append(f"Other configs, for --config: {', '.join(path.name for path in others)}.")
    return translation


def _imports(source: str, package: str) -> bool:
    return re.search(rf"^\s*(from|import)\s+{package}\b", source, re.MULTILINE) is not None


def _conventions(translation: Translation, folder: Path, style: str) -> None:
    if style == NATIVE:
        return
    translation.set("evaluation.objective", "combined_score")
    ours = translation.ours.evaluation
    if ours.timing and ours.objective in (None, "combined_score"):
        translation.set("direction", "maximize")  # as their combined_score is
    translation.set("evaluation.timeout", TIMEOUT)
    if style == OPENEVOLVE:
        translation.set("evaluation.thresholds", openevolve.THRESHOLDS)
    elif style == SHINKA and (folder / "evaluate.py").is_file():
        translation.set("problem.evaluator", "evaluate.py")
    elif (
        style == SKYDISCOVER
        and not translation.ours.problem.evaluator
        and not (folder / "evaluator.py").exists()
    ):
        translation.set("problem.evaluator", _SKY_SCRIPT)
        translation.set("evaluation.command", ["{python}", "evaluator.py", "{program}"])


def _yaml_configs(folder: Path, chosen: Path | None) -> tuple[list[Path], list[Path]]:
    """The configs to read, and the others."""
    found = [path for path in _yaml_files(folder) if "config" in path.name]
    used = [chosen] if chosen else [path for path in found if path.stem == "config"][:1]
    return used, [path for path in found if path not in used]


def _shinka_configs(folder: Path, chosen: Path | None) -> tuple[list[Path], list[Path]]:
    scripts = [path for path in sorted(folder.glob("run_evo*.py")) if path.is_file()]
    files = [path for path in _yaml_files(folder) if _is_shinkas(path)]
    script = [path for path in scripts if path.name == "run_evo.py" or len(scripts) == 1]
    file = files if len(files) == 1 else []
    if chosen:
        script, file = ([chosen], []) if chosen.suffix == ".py" else (script, [chosen])
    used = [*script, *file]
    return used, [path for path in [*scripts, *files] if path not in used]


def _is_shinkas(path: Path) -> bool:
    with suppress(BadInput):
        return config_style(path) == SHINKA
    return path.name.startswith(("shinka", "config"))  # so that a broken config is reported, not passed over


def _yaml_files(folder: Path) -> list[Path]:
    return sorted(path for ending in ("yaml", "yml") for path in folder.glob(f"[!.]*.{ending}"))


def _read(translation: Translation, path: Path, form: str) -> None:
    if path.suffix != ".py":
        values = read_yaml(path)
        translation.add(path, shinka.spelled_out(values) if form == SHINKA else values)
        return
    values, computed = read_launcher(path)
    for key, value in values.items():
        section, _, name = key.partition(".")
        translation.add(path, {section: {name: value}})
    if computed:
        translation.notes.append(f"{path.name} is never run, so these are unknown: {', '.join(computed)}.")
