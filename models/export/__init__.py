"""Writes a whole model, its weights, or the matrix of its features, for other tools."""
