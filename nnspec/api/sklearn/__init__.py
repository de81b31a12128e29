"""The code behind `nnspec.sklearn`."""
