"""Model evaluation: on a test set, as a scikit-learn scorer, or prequentially."""
