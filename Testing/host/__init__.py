"""A small, strict stand-in for the Slicer application. See docs/development.md."""
