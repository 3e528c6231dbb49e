"""Scores computed from counts: formulas, averages, intervals and statistical tests."""
