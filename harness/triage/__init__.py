"""From a pasted bug report to its environment, its cause, a reply and a repro."""
