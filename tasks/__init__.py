"""The stages of the pipeline, and their logging to MLflow."""
