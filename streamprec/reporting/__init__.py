"""Reports, flat scores and frames."""
