"""Stored results and the operations on sets of them."""
