"""What PyTorch's compiler needs of a call: its results on fake tensors, and an operator to run it."""
