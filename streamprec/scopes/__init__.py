"""Scopes: which rows count."""
