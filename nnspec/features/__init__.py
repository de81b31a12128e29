"""Typed columns -> the pipeline that encodes them: one file for each encoding."""
