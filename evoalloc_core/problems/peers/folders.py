"""Detecting which tool a folder was written for, and reading the configs that go with it."""

from pathlib import Path

from evoalloc_core.problems import evaluators, seeds
from evoalloc_core.problems.peers import launcher, locating, openevolve, shinka, skydiscover
from evoalloc_core.problems.peers.config import Translation
from evoalloc_core.problems.problem import NATIVE, OPENEVOLVE, SHINKA, SKYDISCOVER
from evoalloc_core.problems.references import References
from evoalloc_core.settings.files import read_yaml
from evoalloc_core.settings.run import Settings

TIMEOUT = 300
"""For a config that gives none. It is OpenEvolve's own."""


def translate(folder: Path, chosen: Path | None, ours: Settings, *, settled: bool) -> tuple[str, Translation]:
    """The folder's style, and the peer's conventions and config as settings.

    `chosen` replaces the folder's own config. `settled` says that the folder's own settings name its seed.
    """
    translation = Translation(ours, folder)
    settled = settled or bool(seeds.named(folder, "initial"))
    if ours.evaluation.command:
        style = NATIVE
    elif _is_shinkas(folder, ours, chosen):
        style = SHINKA
    else:
        chosen = _follow_launcher(translation, chosen, settled=settled)
        style = _style_of_module(translation, chosen, settled=settled)
    if style == NATIVE and not chosen:
        if not ours.evaluation.command and (whose := locating.style_of_own_config(folder)) != NATIVE:
            translation.notes.append(
                f"config.yaml is in {whose}'s style. To have it read, give it to --config."
            )
        return style, translation
    _conventions(translation, style)
    _read_configs(translation, style, chosen)
    if style == SHINKA and not translation.evaluator:
        translation.choose_evaluator(script=True)
    return style, translation


def _is_shinkas(folder: Path, ours: Settings, chosen: Path | None) -> bool:
    """A folder may serve several tools. Then evaluator.py decides, unless ShinkaEvolve's config is chosen."""
    if ours.problem.evaluator:
        return evaluators.is_script(folder / ours.problem.evaluator)
    modules, scripts = (evaluators.candidates(folder, scripts=each) for each in (False, True))
    if chosen and locating.config_style(chosen) == SHINKA:
        return bool(scripts or not modules)
    if evaluators.USUAL in modules or (chosen and modules):
        return False
    if evaluators.USUAL_SCRIPT in scripts or (scripts and not modules):
        return True
    return bool((scripts or not modules) and locating.launchers(folder, launcher.starts_shinka))


def _follow_launcher(translation: Translation, chosen: Path | None, *, settled: bool) -> Path | None:
    """Take the files that a script gives to OpenEvolve or SkyDiscover. Gives the config to read."""
    folder = translation.folder
    if chosen and chosen.suffix == ".py" and locating.config_style(chosen) == OPENEVOLVE:
        scripts, chosen = [chosen], None
    elif settled or (seeds.named(folder, *seeds.PEERS_STEMS) and _has_usual_evaluator(folder)):
        return chosen
    else:
        scripts = locating.launchers(folder, launcher.starts_openevolve)
    if len(scripts) != 1:
        translation.note_others(scripts)
        return chosen
    values, _ = launcher.read_launcher(scripts[0])
    names = {
        key: translation.in_folder(values.get(key))
        for key in (launcher.SEED, launcher.EVALUATOR, launcher.CONFIG)
    }
    translation.set("problem.files", names[launcher.SEED])
    translation.set("problem.evaluator", names[launcher.EVALUATOR])
    translation.launcher = scripts[0] if any(names.values()) else None
    return chosen or (folder / name if (name := names[launcher.CONFIG]) else None)


def _has_usual_evaluator(folder: Path) -> bool:
    return evaluators.USUAL in evaluators.candidates(folder, scripts=False)


def _style_of_module(translation: Translation, chosen: Path | None, *, settled: bool) -> str:
    folder = translation.folder
    if not translation.evaluator and skydiscover.choose_evaluator(translation):
        return SKYDISCOVER
    if not translation.evaluator:
        translation.choose_evaluator(script=False)
    source = seeds.text_of(folder / (translation.evaluator or evaluators.USUAL))
    if evaluators.imports(source, "skydiscover"):
        return SKYDISCOVER
    own = locating.style_of_own_config(folder)
    signs = (
        evaluators.imports(source, "openevolve"),
        seeds.named(folder, "initial_program") if settled else seeds.named(folder, *seeds.PEERS_STEMS),
        translation.launcher,
    )
    whose = locating.config_style(chosen) if chosen else own
    if not any(signs) and (settled or {whose, own}.isdisjoint({OPENEVOLVE, SKYDISCOVER})):
        return NATIVE
    return SKYDISCOVER if whose == SKYDISCOVER else OPENEVOLVE


def _conventions(translation: Translation, style: str) -> None:
    if style == NATIVE:
        return
    evaluator = translation.folder / (translation.evaluator or evaluators.USUAL)
    if style == SHINKA or _mentions_combined_score(translation.folder, evaluator):
        translation.set("evaluation.objective", "combined_score")
    ours = translation.ours.evaluation
    if ours.timing and ours.objective in (None, "combined_score"):
        translation.set("direction", "maximize")  # as their combined_score is
    translation.set("evaluation.timeout", skydiscover.TIMEOUT if style == SKYDISCOVER else TIMEOUT)
    if style != SHINKA:
        peer = skydiscover if style == SKYDISCOVER else openevolve
        translation.set("evaluation.thresholds", peer.THRESHOLDS)


def _mentions_combined_score(folder: Path, evaluator: Path) -> bool:
    """Itself, or in a module that it imports. One that never does may go by `score`, as ours do."""
    if "combined_score" in seeds.text_of(evaluator):
        return True
    modules = (path for path in References(folder, evaluator, ()).paths if path.suffix == ".py")
    return any("combined_score" in seeds.text_of(path) for path in modules)


def _read_configs(translation: Translation, style: str, chosen: Path | None) -> None:
    folder, form = translation.folder, locating.config_style(chosen) if chosen else style
    if form == NATIVE or (form, style) == (OPENEVOLVE, SKYDISCOVER):  # the two share most of their keys
        form = style
    paths, others = (locating.shinka_configs if form == SHINKA else locating.yaml_configs)(folder, chosen)
    for path in paths:
        _read(translation, path, form)
    if form == SHINKA:
        shinka.translate(translation)
    elif paths:
        (skydiscover if form == SKYDISCOVER else openevolve).translate(translation, paths[0].parent)
    whose = f"This folder is in {style}'s style." if style != NATIVE else f"The config is in {form}'s style."
    names = [path.name for path in (translation.launcher, *paths) if path]
    read = f"Read {' and '.join(names)}." if names else "No config was read."
    translation.notes.insert(0, f"{whose} {read}")
    if ignored := translation.ignored():
        translation.notes.append(f"Ignored: {', '.join(ignored)}.")
    if not chosen:
        translation.note_others(others)


def _read(translation: Translation, path: Path, form: str) -> None:
    if path.suffix != ".py":
        values = read_yaml(path)
        translation.add(path, shinka.spelled_out(values) if form == SHINKA else values)
        return
    values, computed = launcher.read_launcher(path)
    for key, value in values.items():
        section, _, name = key.partition(".")
        if section in shinka.KEYS:
            translation.add(path, {section: {name: value}})
    if computed := [key for key in computed if key.partition(".")[0] in shinka.KEYS]:
        translation.notes.append(f"{path.name} is never run, so these are unknown: {', '.join(computed)}.")
