"""A finished run, and a model's history, as HTML pages."""
