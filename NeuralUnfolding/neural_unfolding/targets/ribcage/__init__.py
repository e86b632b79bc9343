"""Finding and numbering the ribs in a bare CT. Start reading at `finding.py`."""
