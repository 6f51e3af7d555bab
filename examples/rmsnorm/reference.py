import numpy as np


def rmsnorm(x, residual, weight, eps, width):
    h = x + residual  # rounded to bfloat16
    wide = h.astype(np.float32)
    mean = np.square(wide).sum(axis=1, keepdims=True) / width
    return {"y": wide / np.sqrt(mean + eps) * weight.astype(np.float32), "h": h}
