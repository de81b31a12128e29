"""A spec -> a live page. The server passes its requests to a worker process, which runs the kernels."""
