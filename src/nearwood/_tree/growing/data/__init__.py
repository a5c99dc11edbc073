"""The table, targets and weights in the forms that growing reads."""
