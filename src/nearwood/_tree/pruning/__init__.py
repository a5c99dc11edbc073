"""Ways to choose which splits of a grown tree to keep."""
