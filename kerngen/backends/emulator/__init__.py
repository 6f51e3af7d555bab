"""The CPU: the emitted source, built by the host's C++ compiler, with threads as fibers."""
