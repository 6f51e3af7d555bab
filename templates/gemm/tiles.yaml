# The choice of a tile for gemm and symm, where their own rules and costs.yaml leave it open.
prefers:
  # For the split product, the tile whose waves of blocks take least time.
  - when: ceil_div(m, 64) * ceil_div(n, 64) <= device.multiprocessors
    use: {height: 64, width: 64}
  - when: n <= 64 < m
    use: {height: 128, width: 64}
  - when: >
      dtype.is_complex and 19 * ceil_div(ceil_div(m, 128) * ceil_div(n, 128), device.multiprocessors)
      < 10 * ceil_div(ceil_div(m, 64) * ceil_div(n, 128), device.multiprocessors)
    use: {height: 128, width: 128}
  - when: >
      not dtype.is_complex and 18 * ceil_div(ceil_div(m, 64) * ceil_div(n, 256), device.multiprocessors)
      < 10 * ceil_div(ceil_div(m, 64) * ceil_div(n, 128), device.multiprocessors)
    use: {height: 64, width: 256}
  - use: {height: 64}

  # For the tiled product, the widest that still keeps every multiprocessor busy.
  - when: min(m, n) > 32 and m * n >= 64 * 64 * device.multiprocessors * 3 // 2
    use: {tile: 64}
  - when: min(m, n) > 16 and (dtype == float32 or m * n >= 32 * 32 * device.multiprocessors * 3 // 2)
    use: {tile: 32}
  - use: {tile: 16}
