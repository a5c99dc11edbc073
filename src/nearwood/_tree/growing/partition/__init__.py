"""Sending a node's rows and columns down its branches."""
