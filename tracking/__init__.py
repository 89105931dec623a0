"""What a run records: MLflow runs, the registry, the report and Prefect's UI."""
