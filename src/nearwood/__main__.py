"""`python -m nearwood`."""

from ._cli import script

raise SystemExit(script())
