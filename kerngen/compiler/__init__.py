"""Source -> binary: PyCUDA, NVRTC, the host's C++ compiler, the disk cache and resource reports."""
