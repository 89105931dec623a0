"""Training rows as the two-class solver reads them: in shards, worked on in parallel."""
