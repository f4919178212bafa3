"""Lambda: runs the built binaries through the Runtime API."""
