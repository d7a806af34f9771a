"""Carry cells to a machine that has neither Docker nor a network."""
