"""Benchmarks: `python -m bench.race` against other libraries, `pytest bench` against our own past."""
