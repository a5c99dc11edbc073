"""Impurities, gains and bounds on gains, as functions of a node's statistics. They need no rows."""
