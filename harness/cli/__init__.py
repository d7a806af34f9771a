"""Arguments and terminal output. Commands import their work lazily, for a quick start."""
