"""The release, and the newest model format that it reads and writes."""

VERSION = "0.3.0"
MODEL_FORMAT = 3
