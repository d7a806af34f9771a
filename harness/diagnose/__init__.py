"""Name the cause of a failure from its text."""
