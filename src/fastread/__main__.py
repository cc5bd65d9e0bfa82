"""``python -m fastread``."""

import sys

from fastread.cli import main

if __name__ == "__main__":
    sys.exit(main())
