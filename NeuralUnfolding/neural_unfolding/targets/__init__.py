"""What the sheet must pass through: from files, segments, clicks or the scan itself."""
