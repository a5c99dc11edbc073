"""Exact splits of partitioned rows, from histograms that are refined until no bin can hide a better cut.

This is the array code behind `nearwood.dask`, and needs no Dask. `dask/tree/top_levels.py` drives it.
"""
