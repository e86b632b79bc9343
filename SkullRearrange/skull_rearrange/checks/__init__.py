"""Measuring finished parts against the patient, and the verdict."""
