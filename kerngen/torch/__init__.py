"""Families and the matrix product as PyTorch operators, to compile and differentiate with a model."""

from kerngen.torch.families import op
from kerngen.torch.product import matmul

__all__ = ["matmul", "op"]
