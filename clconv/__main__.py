"""``python -m clconv``."""

import sys

from clconv.cli.main import main

sys.exit(main())
