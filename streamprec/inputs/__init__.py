"""Validation and encoding of labels, keys, weights, timestamps and scores."""
