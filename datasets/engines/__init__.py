"""Where the work on blocks runs: in threads, or on a Dask cluster."""
