"""What the training stages do to a data set: scoring, budgets, early stopping, boosting."""
