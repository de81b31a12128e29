"""Fits, sweeps and sharded rows -> the workers of a Dask cluster."""
