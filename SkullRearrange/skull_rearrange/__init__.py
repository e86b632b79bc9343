"""Cranial implants from a skull with a defect."""
