"""A cost and its claimed gradient -> their comparison with central differences."""
