"""A model as plain data, the standard-library code that scores a row by it, and its writers."""
