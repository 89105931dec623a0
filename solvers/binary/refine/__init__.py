"""Coordinate descent at one C, until a duality gap certifies the result."""
