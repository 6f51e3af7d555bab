import numpy as np


def dense(result, bias):
    return np.maximum(result + bias[:, None], 0)
