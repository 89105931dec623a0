"""Training: the one procedure that chooses a model, its results, and online learning."""
