import sys

from failrank.cli import main

sys.exit(main())
