"""Every Python that a test starts runs this first, unless it is a sandbox or has another PYTHONPATH.

A process of Prefect's would spend a fifth of its short life searching imported modules for garbage.
"""

import atexit
import gc

gc.set_threshold(20_000, 20, 20)
atexit.register(gc.freeze)
