"""Growing one exact tree from partitions. `fit.py` gives the steps in order."""
