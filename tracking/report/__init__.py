"""A finished run as an HTML page."""
