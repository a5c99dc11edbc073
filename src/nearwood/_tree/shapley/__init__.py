"""Exact path-dependent Shapley values. `api` is the public function, and `walk` explains the method."""
