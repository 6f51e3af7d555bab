"""Compile only what the launched kernels of an existing file need."""
