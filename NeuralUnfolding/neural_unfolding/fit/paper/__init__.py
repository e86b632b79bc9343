"""The neural field as published."""
