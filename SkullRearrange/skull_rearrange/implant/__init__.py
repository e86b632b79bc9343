"""From the lost bone to parts that can be made."""
