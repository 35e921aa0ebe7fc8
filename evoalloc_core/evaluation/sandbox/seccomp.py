"""A seccomp filter for what Landlock does not cover: sockets, and kernel objects that are not files."""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct
import sys

from . import kernel

# The audit number of each architecture, and its column in the tables of system calls.
_ARCHITECTURES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
_SOCKET, _SOCKETPAIR, _PRLIMIT = (41, 198), (53, 199), (302, 261)
_FALLOCATE, _TRUNCATE = (285, 47), (76, 45)
_ABSENT = {
    "io_uring_setup": (425, 425),  # opens sockets without a system call
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "syslog": (103, 116),
    "unshare": (272, 97),
    "setns": (308, 268),
    # Shared with the whole machine, and they outlive their process.
    "shmget": (29, 194),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "semget": (64, 190),
    "semop": (65, 193),
    "semctl": (66, 191),
    "semtimedop": (220, 192),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
}
_TRACING = {
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
}

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32_CALLS = 0x40000000
_PR_SET_SECCOMP, _FILTER_MODE = 22, 2


def available() -> bool:
    """Whether a filter can be installed here."""
    if not kernel.LINUX or os.uname().machine not in _ARCHITECTURES or sys.maxsize < 2**32:
        return False
    try:
        kernel.call("prctl", _PR_SET_SECCOMP, _FILTER_MODE, None, 0, 0)
    except OSError as error:
        return error.errno == errno.EFAULT  # it got as far as looking for the filter
    return False


class Filter:
    """Assembled once, and installed in each child."""

    def __init__(self, *, network: bool, unix_sockets: bool, tracing: bool, truncation: bool) -> None:
        architecture, column = _ARCHITECTURES[os.uname().machine]
        families: list[int] = [socket.AF_UNIX] if unix_sockets else []
        families += [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK] if network else []
        cases = dict.fromkeys(_ABSENT.values(), _fail(errno.ENOSYS))
        cases[_SOCKET] = _only(_FIRST_ARGUMENT, families, errno.ENETUNREACH)
        cases[_PRLIMIT] = _only(_FIRST_ARGUMENT, [0], errno.EPERM)  # a limit can kill another process
        cases[_FALLOCATE] = _fail(errno.EOPNOTSUPP)  # fills a disk faster than we look; libc writes instead
        if not unix_sockets:  # one of a pair of datagram sockets can still send to any address
            kinds = [socket.SOCK_STREAM.value, socket.SOCK_SEQPACKET.value]
            cases[_SOCKETPAIR] = _only(_SECOND_ARGUMENT, kinds, errno.EPERM, mask=0xF)
        if not tracing:
            cases.update(dict.fromkeys(_TRACING.values(), _fail(errno.EPERM)))
        if not truncation:
            cases[_TRUNCATE] = _fail(errno.EACCES)
        code = _step(_LOAD, _ARCHITECTURE) + _step(_IF_EQUAL, architecture, 1, 0) + _fail(errno.ENOSYS)
        code += _step(_LOAD, _NUMBER) + _step(_IF_AT_LEAST, _X32_CALLS, 0, 1) + _fail(errno.ENOSYS)
        for numbers, body in cases.items():
            code += _step(_IF_EQUAL, numbers[column], 0, len(body) // 8) + body
        code += _step(_RETURN, _ALLOW)
        self._code = ctypes.create_string_buffer(code)
        self._program = struct.pack("HP", len(code) // 8, ctypes.addressof(self._code))

    def install(self) -> None:
        kernel.call("prctl", _PR_SET_SECCOMP, _FILTER_MODE, self._program, 0, 0)


def _step(operation: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, value)


def _fail(number: int) -> bytes:
    return _step(_RETURN, _FAIL | number)


def _only(argument: int, values: list[int], otherwise: int, mask: int = 0xFFFFFFFF) -> bytes:
    allowed = b"".join(_step(_IF_EQUAL, value, 0, 1) + _step(_RETURN, _ALLOW) for value in values)
    return _step(_LOAD, argument) + _step(_AND, mask) + allowed + _fail(otherwise)
