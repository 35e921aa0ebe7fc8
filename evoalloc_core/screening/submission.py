"""Reading a program that the user adds to a run, and saying at once why the screen would reject it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.text import first_few, one_line
from evoalloc_core.programs import blocks, bundle
from evoalloc_core.settings.files import read_text


@dataclass(frozen=True)
class Submission:
    """Some or all of the files of a program."""

    source: str
    """Where they came from, as the user would name it."""
    texts: Mapping[str, str]
    """By their names in the problem."""

    @classmethod
    def read(cls, path: Path, names: Sequence[str]) -> "Submission":
        """`path` is one of the files `names`, a folder that holds some, or a file of them all."""
        if not path.is_dir():
            return cls.of(read_text(path), names, str(path))
        texts = {name: read_text(path / name) for name in names if (path / name).is_file()}
        if not texts:
            raise BadInput(f"{path} holds none of {first_few(names)}. Use the same names in it.")
        return cls(str(path), texts)

    @classmethod
    def of(cls, text: str, names: Sequence[str], source: str) -> "Submission":
        """Among several files, `FILE:` lines say which `text` holds, or else the end of `source` does."""
        if not text.strip():
            raise BadInput(f"{source} is empty. Give the program's text.")
        if len(names) == 1:
            return cls(source, {names[0]: text})
        if held := bundle.names_in(text):
            if strange := [name for name in held if name not in names]:
                raise BadInput(f"{source} has a file {strange[0]}, and the program's are {first_few(names)}.")
            return cls(source, {name: own for name, own in bundle.split(text, names).items() if name in held})
        path = Path(source).absolute()
        by_path = sorted((name for name in names if path.as_posix().endswith(f"/{name}")), key=len)[-1:]
        if len(found := by_path or [name for name in names if Path(name).name == path.name]) != 1:
            raise BadInput(
                f"The program is several files, and it is not clear which {source} replaces. Give a file "
                f"named as one of {first_few(names)}, a folder of them, or what `evoalloc best` prints, "
                "edited."
            )
        return cls(source, {found[0]: text})

    def program(self, names: Sequence[str], base: str, seeds: Sequence[str]) -> str:
        """The whole program, with `base`'s version of any file that is not here."""
        versions = [bundle.split(code, names) for code in (base, *seeds)]
        own = {name: self._fitted(name, [each[name] for each in versions]) for name in self.texts}
        return bundle.join(versions[0] | own)

    def _fitted(self, name: str, versions: Sequence[str]) -> str:
        """With the frozen text of the version that has the same, but for spaces that an editor may strip."""
        text, subject = self.texts[name], self.source if len(self.texts) == 1 else f"{name} in {self.source}"
        try:
            frozen = _frozen_lines(text)
        except blocks.UnbalancedMarkers as error:
            raise BadInput(f"{subject}: {error}. Give each block both markers.") from None
        for version in versions:
            if blocks.same_frozen(version, text):
                return text
            if [line for _, line in _frozen_lines(version)] == [line for _, line in frozen]:
                return blocks.splice(version, blocks.bodies(text))
        pairs = zip_longest(frozen, _frozen_lines(versions[0]), fillvalue=(0, ""))
        (number, found), (_, wanted) = next(pair for pair in pairs if pair[0][1] != pair[1][1])
        how = f"line {number} is `{one_line(found, 80)}`" if found else "it has no more such lines"
        expected = f"`{one_line(wanted, 80)}`" if wanted else "no such line"
        raise BadInput(
            f"{subject} changes text outside the evolve blocks: {how}, where the run's programs have "
            f"{expected}. Start from what `evoalloc best` prints, and edit only inside the blocks."
        )


def _frozen_lines(text: str) -> list[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    editable = {number for block in blocks.editable(text) for number in block}
    lines = enumerate(blocks.split_lines(text))
    return [(number + 1, line.rstrip()) for number, line in lines if number not in editable and line.strip()]
