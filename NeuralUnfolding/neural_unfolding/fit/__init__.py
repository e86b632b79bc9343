"""Fitting a sheet through the targets, with as little distortion as they allow.

"uv" are coordinates on the sheet, down and to the right in the image. "Nodes" are the samples of
the targets that the fit works with. "Edges" join them along curves, and "links" across gaps.
Solvers measure lengths in the fit's unit (`length_unit`, 1 mm for human anatomy), as do constants
that end in _UNITS. A finished `Fit` is in millimetres.
"""
