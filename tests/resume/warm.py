"""What is done once in the process that forks each attempt, so that none of them has to."""

import os

import pyarrow.compute  # noqa: F401
import pytest  # noqa: F401 - a forked process imports its parent's main module

import tests.resume.killable  # noqa: F401
from storage.codec import encode, to_parquet
from tests.storage.sample import RUN

to_parquet(encode(type(RUN), [RUN], "r"))  # Arrow imports more on first use
os.fsync = lambda _: None  # SIGKILL loses nothing that was written
