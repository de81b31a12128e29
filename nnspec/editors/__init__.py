"""The language in editors, documents and notebooks."""
