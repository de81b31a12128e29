"""Typed columns -> the pipeline that encodes them, and tables -> the network's numbers and back."""
