"""Make, fetch and check GGUF files."""
