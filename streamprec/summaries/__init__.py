"""Summaries: what is counted."""
