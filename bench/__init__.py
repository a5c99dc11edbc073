"""Benchmarks: `python -m bench.run` against other libraries, `pytest bench` against our own past."""
