"""Surfaces to lay flat: the middle of a plate, and the vault of a skull."""
