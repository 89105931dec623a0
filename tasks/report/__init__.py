"""A finished run as an HTML page, and as Markdown for Prefect."""
