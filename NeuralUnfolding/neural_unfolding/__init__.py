"""Flat images of curves through a scan."""
