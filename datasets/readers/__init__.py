"""Readers that turn people's files into Arrow batches of labelled rows."""
