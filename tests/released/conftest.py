import gc
import os
import signal
from unittest import mock

import pytest

from tests.support.model_server import ModelServer
from tests.support.scripted import script


@pytest.fixture
def model():
    with ModelServer(script) as server:
        yield server


@pytest.fixture
def prefect(prefect_url):
    """For flows in this process. A command takes the process for its own, which is undone."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    handler, thresholds = signal.getsignal(signal.SIGTERM), gc.get_threshold()
    with mock.patch.dict(os.environ), temporary_settings({PREFECT_API_URL: prefect_url}):
        yield
    signal.signal(signal.SIGTERM, handler)
    gc.set_threshold(*thresholds)
