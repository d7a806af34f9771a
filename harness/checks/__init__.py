"""Drive a started engine and gather evidence."""
