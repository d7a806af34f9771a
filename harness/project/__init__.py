"""Set up, examine and tidy a project and its machine."""
