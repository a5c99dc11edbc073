"""Ways to choose which splits of a grown tree to keep. `collapse.py` then removes the others."""
