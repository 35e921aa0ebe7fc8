"""Ctrl-C while modules load."""


def test_an_interrupt_inside_a_class_definition_gives_no_traceback(cli_here, monkeypatch):
    class Field:
        def __set_name__(self, *_):
            raise KeyboardInterrupt

    monkeypatch.setattr("evoalloc.cli.app", lambda: type("Record", (), {"field": Field()}))
    done = cli_here("run", "scheduling")
    assert (done.returncode, done.stderr) == (130, "")
