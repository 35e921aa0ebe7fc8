"""Runtimes that reserve far more memory than they use, and systems that differ from this one."""

import shutil
import tempfile
from contextlib import suppress

import psutil
import pytest

from evoalloc_core.evaluation import forkserver
from tests.containment.outcomes import ONE_USER, ok, refused
from tests.support.waiting import until

pytestmark = ONE_USER
SHELL = "import subprocess; result = int(subprocess.check_output({!r}, shell=True))"
C = '#include <stdio.h>\nint main() { puts("7"); }'
JAVA = """class A { public static void main(String[] words) throws Exception {
    java.io.File.createTempFile("made", null);
    System.out.println(Runtime.getRuntime().maxMemory() < 400 << 20 ? 7 : 0);
} }"""
GROWING = "import time; x = [b'x' * 10**6 for _ in range(500)]; time.sleep(30)"
SHARING = """
    import os, time
    x = b"x" * 40 * 2**20
    for _ in range(3):
        if not os.fork(): time.sleep(30)
    time.sleep(0.2)
"""


@pytest.mark.parametrize(
    ("command", "file", "source"),
    [
        ("gcc -fsanitize=address a.c -o a && ./a", "a.c", C),
        ("java -XX:TieredStopAtLevel=1 A.java", "A.java", JAVA),
        ("node a.js", "a.js", "new ArrayBuffer(2 ** 30); console.log(7)"),
    ],
    ids=["AddressSanitizer", "java", "node"],
)
def test_a_runtime_is_charged_only_for_real_memory(machine, command, file, source):
    if not shutil.which(command.split()[0]):
        pytest.skip("not installed")
    run = machine.runner(files={file: source}, evaluation={"memory_mb": 400})
    assert ok(run(SHELL.format(command))).score == 7


def test_reserved_addresses_are_free_and_the_kernel_would_kill_a_candidate_first(machine):
    code = """
        import mmap, time
        arena = mmap.mmap(-1, 2**30, mmap.MAP_PRIVATE)
        time.sleep(0.1)
        result = int(open("/proc/self/oom_score_adj").read())
    """
    assert ok(machine.runner(evaluation={"memory_mb": 100})(code)).score == 1000


@pytest.mark.parametrize("ending", ["ctypes.CDLL(None).pthread_exit(0)", "os.closerange(3, 99); grow()"])
def test_memory_counts_in_a_process_that_seems_to_have_ended(machine, ending):
    code = f"""
        import ctypes, os, threading, time
        def grow():
            x = b"x" * 2**27
            time.sleep(30)
        threading.Timer(0.1, grow).start()
        {ending}
    """
    assert "evaluation.memory_mb" in machine.runner(evaluation={"memory_mb": 30})(code).feedback


OLDER_PROC = """
def read(path, read=read):
    if {gone!r} in path: raise FileNotFoundError
    return b"\\n".join(line for line in read(path).splitlines() if not line.startswith({unknown!r}))
"""


@pytest.mark.parametrize(
    ("gone", "unknown"),
    [("nothing", b"nothing"), ("nothing", b"Pss_"), ("smaps_rollup", b"Rss")],
    ids=["this kernel", "no Pss_Anon", "no smaps_rollup"],
)
def test_memory_without_end_is_stopped_whatever_the_kernel_reports(machine, gone, unknown):
    machine.alter(processes=OLDER_PROC.format(gone=gone, unknown=unknown))
    run = machine.runner(evaluation={"memory_mb": 100})
    assert "used over 100 MB of memory" in run(GROWING).feedback
    ok(run(SHARING if gone == "nothing" else ""))


MACOS = """
LINUX, O_PATH = False, os.O_RDONLY
import pathlib, selectors, socket, time
del selectors.PollSelector, os.sched_getaffinity, os.sched_setaffinity
def send_fds(connection, _, descriptors, send=socket.send_fds):
    send(connection, _, descriptors)
    with open(NOTE, "w") as note: note.write(str(os.getpid()))
def recv_fds(*arguments, receive=socket.recv_fds):
    "A socket that its sender no longer holds arrives dead."
    time.sleep(0.05)
    received = receive(*arguments)
    for number in received[1]:
        name, held = os.readlink(f"/proc/self/fd/{number}"), pathlib.Path("/proc", open(NOTE).read(), "fd")
        if not any(os.path.realpath(link).endswith(name) for link in held.iterdir()):
            socket.socket(fileno=os.dup(number)).shutdown(socket.SHUT_RDWR)
    return received
socket.send_fds, socket.recv_fds = send_fds, recv_fds
"""


def test_calls_steps_and_deadlines_work_as_on_macos(machine):
    machine.alter(kernel=f"NOTE = {str(machine.write('sender'))!r}{MACOS}")
    evaluator = """
        import socket
        from evoalloc.kit import call, report
        socket.setdefaulttimeout(0)
        def evaluate(path):
            report(1)
            return call(path, "f")
    """
    run = machine.runner(evaluator)
    result = ok(run("def f(): return 7"))
    assert (result.score, len(result.steps)) == (7, 1)
    assert "exited with code 3" in run("import os\ndef f(): os._exit(3)").feedback
    assert machine.runner(evaluation={"timeout": 0.2})("while True: pass").status == "timeout"


def test_the_zygote_ends_with_its_server_as_on_macos(machine):
    machine.alter(kernel="LINUX = False")
    (zygote,) = psutil.Process(int(ok(machine.runner()("import os; result = os.getppid()")).score)).children()
    machine.runners[0].close()
    with suppress(psutil.NoSuchProcess):
        try:
            until(lambda: zygote.status() == psutil.STATUS_ZOMBIE, 20)
        finally:
            zygote.kill()


def test_a_python_that_was_built_for_an_old_linux_is_confined(machine):
    machine.alter(kernel="vars(os).pop('O_PATH', None)")
    run = machine.runner()
    ok(run(""))
    assert refused(run(f"open({str(machine.write('mine'))!r}, 'w')"))


def test_sockets_fit_in_the_temporary_folder_or_the_hint_says_why_not(machine, monkeypatch):
    (long := machine.root / ("long" * 20)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    code = "import socket, tempfile; socket.socket(socket.AF_UNIX).bind(tempfile.mktemp())"
    assert "shorter TMPDIR" in machine.runner()(code).feedback
    monkeypatch.setattr(tempfile, "tempdir", f"/var/folders/zz/{'z' * 30}/T")
    assert forkserver._temporary_folder() == "/tmp"
