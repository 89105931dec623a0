"""Metrics with paired errors, and the rules that choose a model and a threshold."""
