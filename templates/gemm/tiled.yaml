# The tiled product of gemm and symm, which each give it their own tunables.
extends: lib/tiled.yaml
summary: Plain fused multiply-adds on tiles staged in shared memory.
template: gemm/tiled.cu.j2
takes_epilogue: true
constraints:
  a tile is one patch or four: tile >= 4 and tile in (patch, 2 * patch)
  threads share a patch and its loads evenly: >
    patch % per_thread == depth % load_width == patch * depth % (threads * load_width) == 0
let:
  tiles_down: ceil_div(m, tile)
  tiles_across: ceil_div(n, tile)
accepts:
  full tiles need m, n and k to be multiples of the tile: >
    not full_tile or m % tile == n % tile == k % tile == 0
  32-bit indices need sizes and spans below 2^31: >
    index_bits == 64 or max(m, n, k, a.span, b.span, c.span) < 2**31 - 2**16
kernels:
  product:
    block: threads
    min_blocks: 2 if per_thread ** 2 * dtype.size == 128 else 0
    grid: >
      [tiles_down, tiles_across] if stepper == 'hw'
      else min(tiles_down * tiles_across, 2048 // threads * device.multiprocessors)
    shared:
      slab_a: {type: dtype, shape: slab}
      slab_b: {type: dtype, shape: slab}
check:
  problems:
    - {m: tile + 1, n: 2 * tile - 1, k: run + depth + 3}
    - {when: full_tile, m: 2 * tile, n: tile, k: 2 * tile}
    # More tiles than blocks, so that the sw stepper steps.
    - when: stepper == 'sw'
      m: tile * (2048 // threads + 1) * (1 if full_tile else device.multiprocessors) - (not full_tile)
      n: tile * device.multiprocessors if full_tile else 2
      k: tile if full_tile else 3
