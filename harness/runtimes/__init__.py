"""Build and start engines, in Docker or on the host."""
