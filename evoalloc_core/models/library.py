"""LiteLLM, loaded on first use: the import takes seconds, and a run with no model never needs it."""

import functools
import logging
import os
import warnings
from typing import Any

_OFFLINE = {
    "DO_NOT_TRACK": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # in any other mode the import reads a `.env` file
}


@functools.cache
def litellm() -> Any:
    """The module, set up to print nothing and to contact nobody but the model."""
    for name, value in _OFFLINE.items():
        os.environ.setdefault(name, value)
    import litellm as library

    library.disable_hf_tokenizer_download = True
    library.suppress_debug_info = True
    if "LITELLM_LOG" not in os.environ:  # some of its log goes to stdout, which belongs to `--json`
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    # Its types set these off, and no user can act on them.
    warnings.filterwarnings("ignore", "Pydantic serializer warnings|.* the `ReadOnly` qualifier")
    return library
