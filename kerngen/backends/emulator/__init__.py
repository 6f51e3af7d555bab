"""The CPU: an interpreter of the PTX that NVIDIA's compiler makes of a source."""
