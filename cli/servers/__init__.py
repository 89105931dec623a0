"""The Prefect and MLflow servers that commands start as child processes."""
