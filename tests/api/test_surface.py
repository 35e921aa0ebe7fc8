import ast
import inspect
from pathlib import Path

import pytest

import evoalloc
from evoalloc.api.runs import RunFlags
from evoalloc.commands.flags import FLAGS
from evoalloc.commands.run import resume


def test_the_exports_are_typed_and_documented():
    source = Path(evoalloc.__file__)
    typed = next(node for node in ast.parse(source.read_text()).body if isinstance(node, ast.If))
    assert {alias.name for line in typed.body for alias in line.names} == set(evoalloc.__all__)
    assert source.with_name("py.typed").exists()
    page = (source.parents[1] / "docs/python.md").read_text()
    assert all(getattr(evoalloc, name) and name in page for name in evoalloc.__all__)
    assert not hasattr(evoalloc, "Desk")


def test_every_flag_is_a_keyword():
    keywords = {*RunFlags.__annotations__, *inspect.signature(evoalloc.evolve).parameters}
    assert FLAGS.keys() - keywords == {"set"}


def test_every_flag_of_resume_is_a_keyword():
    keywords = {*RunFlags.__annotations__, *inspect.signature(evoalloc.resume).parameters}
    assert inspect.signature(resume).parameters.keys() - keywords == {"set", "as_json"}


def test_the_import_is_lazy_and_ask_tell_needs_no_infrastructure(python):
    python("""
        import sys, evoalloc
        assert not {"pydantic", "evoalloc_core"} & sys.modules.keys()
        allocator = evoalloc.AskTell(2)
        allocator.tell(allocator.offer("x"), [1, 2])
        assert not {"prefect", "duckdb", "pyarrow", "litellm", "storage"} & sys.modules.keys()
    """)


def test_scipy_is_imported_only_for_an_interval(python):
    python("""
        import sys, evoalloc.cli, evoalloc.report.page, tasks.run.comparing
        from evoalloc_core.search.closing import interval
        assert interval([]) == (None, None) and "scipy" not in sys.modules
    """)


@pytest.mark.parametrize("first", ["pass", "import tasks"])
def test_a_shadowing_module_is_named(python, tmp_path, first):
    (tmp_path / "tasks.py").write_text("")
    (tmp_path / "storage").mkdir()  # a folder of data shadows nothing
    said = python(f"""
        {first}
        import evoalloc
        try:
            evoalloc.evolve("scheduling")
        except evoalloc.BadInput as error:
            print(error)
    """)
    assert str(tmp_path / "tasks.py") in said
    assert "`storage`" not in said


def test_windows_is_pointed_to_wsl_and_keeps_ask_tell(python):
    said = python("""
        import contextlib, sys, evoalloc
        from evoalloc.__main__ import main
        sys.modules.update(fcntl=None, resource=None)
        allocator = evoalloc.AskTell(2)
        allocator.tell(allocator.offer("x"), [1, 2])
        sys.platform = "win32"
        try:
            evoalloc.evolve
        except evoalloc.EvoAllocError as error:
            print(error)
        try:
            with contextlib.redirect_stderr(sys.stdout):
                main()
        except SystemExit as end:
            assert end.code == 1
    """)
    from_python, from_command = said.splitlines()
    assert "WSL" in from_python
    assert from_command == f"Error: {from_python}"
