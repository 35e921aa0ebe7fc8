"""Data for the page's scripts, as gzipped JSON in base64: small, and with no way to close a tag."""

import base64
import gzip
import json

from evoalloc.terminal.json_output import jsonable


def pack(value: object) -> str:
    text = json.dumps(jsonable(value), separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
