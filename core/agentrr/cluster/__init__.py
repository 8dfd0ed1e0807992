"""Run the same tasks on a Dask cluster whose workers share this machine's files."""
