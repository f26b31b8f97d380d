"""`python -m forwhom`."""

from forwhom.cli import start

start()
