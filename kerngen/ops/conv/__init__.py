"""Two-dimensional convolution and im2col."""
