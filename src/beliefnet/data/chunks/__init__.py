"""Where a table's rows live: in memory, on disk or on a Dask cluster."""
