"""Curves from masks and from clicks."""
