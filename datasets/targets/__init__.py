"""What a model predicts: classes or a number. Code that depends on which asks the target."""
