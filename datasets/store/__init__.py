"""The block store: ingested rows as CSR blocks on disk."""
