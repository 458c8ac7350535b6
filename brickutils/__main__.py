"""``python -m brickutils`` is the ``brickutils`` command."""

import sys

from brickutils.cli import main

if __name__ == "__main__":
    sys.exit(main())
