"""`python -m ttig` is the `ttig` command."""

import sys

from ttig.cli.main import main

sys.exit(main())
