"""Exact nearest neighbours.

`metrics` says what near means, `search` finds the rows that may be near, `results` collects the nearest, and
`voting` makes answers of them. `estimators` joins these. docs/architecture.md follows one query through them.
"""
