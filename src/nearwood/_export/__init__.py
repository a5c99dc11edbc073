"""Reading a tree, and running it elsewhere: one traversal, and one small writer for each format."""
