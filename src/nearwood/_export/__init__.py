"""Reading a tree, and running it elsewhere: one walk, and one small writer for each format."""
