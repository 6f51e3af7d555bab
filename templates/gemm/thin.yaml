extends: gemm/staged.yaml
summary: Fused multiply-adds on tiles that fit the small sizes, for products that memory holds back.
template: gemm/thin.cu.j2
takes_epilogue: true
# Each is its size rounded up to 1, 2, 3, 4, 6, 8, 12, 16 or 32, or else 0 for a long one.
specialise:
  - short_m:
      values: [3, 0, 16, 8, 1, 0]
      default: 0
      label: m
      fit: 0 if m > 32 else 32 if m > 16 else round_up(max(m, 1), 4 if m > 8 else 2 if m > 4 else 1)
    short_n:
      values: [3, 1, 0, 6, 0, 0]
      default: 0
      label: n
      fit: 0 if n > 32 else 32 if n > 16 else round_up(max(n, 1), 4 if n > 8 else 2 if n > 4 else 1)
    short_k:
      values: [3, 0, 16, 0, 32, 4]
      default: 0
      label: k
      fit: 0 if k > 256 else 32 if k > 16 else round_up(max(k, 1), 4 if k > 8 else 2 if k > 4 else 1)
constraints:
  a short m or n is at most 32: 0 <= min(short_m, short_n) and max(short_m, short_n) <= 32
  a short k is at most 16, or 32: 0 <= short_k <= 16 or short_k == 32
derived:
  load_width: 1
  # Where a few vectors meet lines that run along a long k, narrow tiles read longer stretches and need fewer slices.
  height: short_m or (8 if trans_a and 0 < short_n <= 4 and not short_k else 64)
  width: short_n or (8 if not trans_b and 0 < short_m <= 4 and not short_k else 64 if short_m else 32)
  tile: min(height, width)
  # A block asks memory for about 16 KiB at a time. Where k is short, that takes several jobs.
  slab: 16384 // dtype.size
  depth: short_k or min(2 ** ceil_log2(3 * slab // (4 * (height + width))), 256)
  one_slab: 0 < short_k <= 16
  own_rows: 4 if height % 4 == 0 else 3 if height % 3 == 0 else 2 - height % 2
  own_columns: 4 if width % 4 == 0 and dtype.size < 16 else 3 if width % 3 == 0 else 2 - width % 2
  per_thread: own_rows * own_columns
  block_jobs: >
    max(min(slab // max((height + width) * depth, height * width), 128 * per_thread // (height * width)), 1)
  # Threads that are left over share the steps. x & -x is the largest power of two that divides x.
  k_ways: >
    min(2 ** (ceil_log2((64 if short_k else 128) * per_thread // (block_jobs * height * width) + 1) - 1)
        if block_jobs * height * width <= 64 * per_thread else 1, max((depth & -depth) // 4, 1), 32)
  threads: round_up(block_jobs * k_ways * height * width // per_thread, 32)
  pitch_m: height | 1
  pitch_n: width | 1
  pitch_k: depth | 1
  pitch_c: pitch_m
  panel_a: max(height * pitch_k, depth * pitch_m) | 1
  panel_b: max(width * pitch_k, depth * pitch_n) | 1
  tile_size: width * pitch_c | 1
  # The ring of a long k takes up to 96 KiB. Copies of 4 bytes need more threads, and so smaller blocks.
  ring_size: 15 * slab // 4 if dtype.size == 4 else 6 * slab
  stages: 1 if short_k else max(min(ring_size // (block_jobs * (panel_a + panel_b)), 5), 2)
  slabs_ahead: stages
  kept_size: 64 * block_jobs // dtype.size if block_jobs > 1 else 0
  resident_blocks: 4 if dtype.size == 4 else 2
  shortest_slice: ceil_log2(4 * depth)
  longest_slice: 28
accepts:
  a short k fits one slab: k <= depth or not one_slab
check:
  problems:
    - {m: height * block_jobs + 1, n: width + 1, k: depth if one_slab else stages * depth + 5}
    - {when: not one_slab, m: height, n: width, k: 20 * depth + 1}
    - {when: not one_slab, m: 3, n: 2, k: 20 * depth, alpha: 0}
