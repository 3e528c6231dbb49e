"""The saved format, and the migration from each older version."""
