"""Marks and figures that say how far a flat image can be trusted."""
