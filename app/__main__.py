"""`python -m voxmine.app`, which a job script can call without knowing where programs are installed."""

import sys

from .main import main

if __name__ == "__main__":
    sys.exit(main())
