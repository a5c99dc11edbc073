"""Random forests and extra trees. Start at `fit` in base.py."""
