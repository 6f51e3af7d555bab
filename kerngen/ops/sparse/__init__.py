"""Sparse matrices on the device, and their products with vectors and blocks of them."""
