"""From the bone to an estimate of what was lost."""
