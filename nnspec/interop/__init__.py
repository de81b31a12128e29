"""Models <-> other programs' formats, and work on a Dask cluster."""
