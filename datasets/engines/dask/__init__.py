"""The engine for a Dask cluster. Import it late: `distributed` loads slowly."""
