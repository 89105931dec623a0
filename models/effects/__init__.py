"""What a model does, by raw column: its account, the reasons for a score, and their plots."""
