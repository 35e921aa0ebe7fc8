"""The `evoalloc` command."""

import sys

from evoalloc import own_modules
from evoalloc_core.errors import BadInput, EvoAllocError


def main() -> None:
    own_modules.prefer()
    from evoalloc.cli import app
    from evoalloc.text import plain

    try:
        app()
    except EvoAllocError as error:
        print(f"Error: {plain(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, BadInput) else 1)


if __name__ == "__main__":
    main()
