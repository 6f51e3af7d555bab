# yaml-language-server: $schema=variants.schema.json
families:
  $name:
    summary: y = alpha x + y
    template: $name.cu.j2

    # Flags that change the answer. The caller picks them.
    axes:
      dtype: [float32, float64]

    # Flags that change only speed. kerngen picks them, unless the caller pins them.
    tunables:
      threads: [256, 128]
      items: [4, 1]
      full_tile: [true, false]

    derived:
      tile: threads * items

    # A combination that fails a constraint is pruned, with the key as its reason.
    constraints:
      a block is whole warps: threads % 32 == 0

    # These become the kernel's parameters. n is inferred from the arrays.
    args:
      n: int64
      alpha: dtype
      x: {in: dtype, shape: [n]}
      y: {inout: dtype, shape: [n]}

    # What a problem must meet for this variant to give the right answer.
    accepts:
      full tiles need a multiple of the tile: not full_tile or n % tile == 0

    kernels:
      update:
        block: threads
        grid: ceil_div(n, tile)

    # For the rate that kerngen run prints.
    flops: 2 * n

    # A sweep adds edge sizes of its own to these.
    check:
      reference: reference.py:reference
      problems:
        - {n: 8 * tile}
        - {n: 10007}
