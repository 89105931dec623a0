"""Writes runs, their figures and their models to MLflow."""
