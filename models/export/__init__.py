"""Writes a model's weights, or the matrix of its features, for other tools."""
