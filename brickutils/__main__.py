"""``python -m brickutils`` is the ``brickutils`` command."""

import sys

from brickutils._cli import main

if __name__ == "__main__":
    sys.exit(main())
