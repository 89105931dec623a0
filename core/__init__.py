"""What every layer shares: errors, redaction, the home folder, storage and the cache."""
