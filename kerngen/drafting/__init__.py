"""Draft a family from an existing `.cu` file."""
