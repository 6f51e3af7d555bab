# gemm's split, with a row of the grid and a share of the scratch for each matrix.
extends: gemm/split.yaml
# It would pack an operand that is broadcast once for each matrix.
pinned_only: spare_bytes < 0 or distinct_size < (m + n) * k * matrices
tunables:
  height: {values: [128, 64], default: 128}
  width: {values: [128, 256], default: 128}
  stages: {values: [3, 4], default: 3}
  cluster: {values: [1], default: 1}
constraints:
  batches are kept at the fastest tile of each dtype: (height == 64) == (width == 256) == (stages == 4) == (parts == 1)
let:
  wanted_slices: 1
  blocks: min(tiles, device.multiprocessors, max(16 * device.multiprocessors // max(matrices, 1), 1))
  peaks_size: lines * parts if stretches > 1 else 0
  surveys_size: lines * (4 + 4 * parts)
  backlog_size: 2 + 2 * (tiles + tiles_down + tiles_across)
  flags_size: tiles * 256
  probe_votes_size: 1
  packed_size: lines * panels * parts * (2 + repacks) * panel
  set_aside_size: blocks * height * width if panels > segment else 0
scratch:
  peaks: {type: uint32, shape: [matrices, peaks_size], zero: true}
  surveys: {type: uint64, shape: [matrices, surveys_size]}
  backlog: {type: uint32, shape: [matrices, backlog_size]}
  flags: {type: uint64 if tile == 128 else uint32, shape: [matrices, flags_size]}
  probe_votes: {type: int32, shape: [matrices]}
  packed: {type: uint16, shape: [matrices, packed_size]}
  set_aside: {type: dtype, shape: [matrices, set_aside_size]}
kernels:
  measure:
    args: &counts
      - auto: int32
      - {rows: int64}
      - {peaks_size: int64}
      - {surveys_size: int64}
      - {backlog_size: int64}
      - {flags_size: int64}
      - {packed_size: int64}
      - {set_aside_size: int64}
    grid: [strips, matrices]
  pack: {args: *counts, grid: [strips, matrices]}
  probe: {args: *counts, grid: [probed_tiles, matrices]}
  multiply: {args: *counts, grid: [blocks, matrices]}
  repair: {args: *counts, grid: [blocks, matrices]}
  gather: {when: false}
  regather: {when: false}
check:
  problems:
    - {m: height + 1, n: width - 1, k: (stages + 1) * panel + 1, batch0: 2}
    - {m: height + 5, n: 70, k: 3 * panel + 1, batch0: 2, inputs: gemm/reference.py:with_outliers}
    - {when: not device.emulated, m: 300, n: 520, k: (2 * segment + 1) * panel + 1, batch0: 3}
    - {when: not device.emulated, m: 130, n: 300, k: 2500, batch0: 140, inputs: gemm/reference.py:with_outliers}
