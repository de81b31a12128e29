"""The course's tools: traces, gradient diagnosis, marking, learning curves and the live page."""
