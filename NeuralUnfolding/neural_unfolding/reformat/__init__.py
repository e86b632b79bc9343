"""Resampling a scan along a fitted sheet, and mapping between it and the patient."""
