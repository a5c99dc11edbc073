"""Collecting each query's rows: the top-k, or all within a radius."""
