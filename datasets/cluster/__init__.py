"""The build and the row blocks on a Dask cluster. Import it late: `distributed` loads slowly."""
