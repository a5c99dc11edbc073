"""The model file: plain arrays and JSON, with no pickle."""
