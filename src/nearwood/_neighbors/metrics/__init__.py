"""What near means: the exact distances, and cheap lower bounds on them."""
