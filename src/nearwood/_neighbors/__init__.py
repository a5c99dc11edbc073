"""Exact nearest neighbours: `space` says what near means, `index` finds rows, `vote` makes answers."""
