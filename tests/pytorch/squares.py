"""A family with every kind of argument, and its gradients."""

# y = gain (x + bias)^2 at every step-th place, total += y[0], and the places.
SQUARES = """
    axes: {dtype: [float32, float64]}
    args:
      n: int64
      step: int32
      gain: dtype
      bias: {in: dtype, shape: [n], optional: true}
      x: {in: dtype, shape: [n]}
      y: {out: dtype, shape: ["ceil_div(n, step)"]}
      total: {inout: dtype, shape: []}
      places: {out: int64, shape: ["ceil_div(n, step)"]}
    defaults: {step: 1, gain: 3}
"""
SQUARES_BODY = """
    for (long long i = 0; i * step < n; ++i) {
        const auto sum = x[i * step] + (bias ? bias[i * step] : 0);
        y[i] = gain * sum * sum;
        places[i] = i * step;
    }
    *total += y[0];
"""


def squares_backward(x, bias, gain, places, grad_y, grad_total):
    weights = grad_y + grad_total * (places == 0)
    sums = x if bias is None else x + bias
    gradient = x.new_zeros(x.shape).index_add(0, places, 2 * gain * sums[places] * weights)
    return {"x": gradient, "bias": gradient, "total": grad_total}
