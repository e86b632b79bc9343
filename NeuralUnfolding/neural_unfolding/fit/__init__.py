"""Fitting a sheet through the targets, with as little distortion as they allow."""
