"""The GPU: PyCUDA loads and launches, and cuda-bindings supplies what PyCUDA lacks."""
