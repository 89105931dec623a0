"""The model registry: its versions, the guard on the `champion` alias, and drift."""
