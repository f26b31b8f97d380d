"""`python -m forwhom`."""

from forwhom.cli import main

raise SystemExit(main())
