"""Two-class logistic regression on all rows at once: the search over C, and refinement."""
