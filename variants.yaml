# kerngen's built-in families. docs/matrix.md describes the format, and docs/gemm.md the kernels.
families:
  gemm:
    summary: C = alpha op(A) op(B) + beta C, column-major
    stem: dtype.blas + 'gemm_' + 'ntrc'[trans_a + 2 * conj_a] + 'ntrc'[trans_b + 2 * conj_b]
    flops: (8 if dtype.is_complex else 2) * m * n * k
    axes:
      dtype: [complex64, float32, float64, complex128]
      trans_a: &optional {values: [false, true], default: false}
      trans_b: *optional
      conj_a: *optional
      conj_b: *optional
    constraints:
      only complex numbers have a conjugate: dtype.is_complex or not (conj_a or conj_b)
    args:
      m: int64
      n: int64
      k: int64
      alpha: dtype
      a:
        in: dtype
        shape: "[k, m] if trans_a else [m, k]"
        strides: [1, lda]
        texture: texture
        align: load_width * dtype.size
      b:
        in: dtype
        shape: "[n, k] if trans_b else [k, n]"
        strides: [1, ldb]
        texture: texture
        align: load_width * dtype.size
      beta: dtype
      c: {inout: dtype, shape: [m, n], strides: [1, ldc]}

    # The padded area sets how many blocks there are, and a narrow side the largest tile that is of use.
    classes:
      by:
        - round_up(m, 64) * round_up(n, 64)
        - min(m, n, 128) ** 2
        - k
        - m % 16 == n % 16 == k % 16 == 0
      across: [trans_a, trans_b, conj_a, conj_b]

    prefers:
      # Packing pays once there are enough tiles to spread, and enough work to cover five launches.
      - when: >
          not device.emulated and min(m, n, k) >= 64 and m * n * k >= 2**28
          and m * n >= 3072 * device.multiprocessors
        use: {algorithm: split}
      # The widest tile that still keeps every multiprocessor busy. Complex products gain nothing past 64.
      - when: >
          not dtype.is_complex and min(m, n) > 64 and k >= 512
          and m * n >= 128 * 128 * device.multiprocessors * 3 // 2
        use: {tile: 128}
      - when: min(m, n) > 32 and m * n >= 64 * 64 * device.multiprocessors * 3 // 2
        use: {tile: 64}
      - when: min(m, n) > 16 and m * n >= 32 * 32 * device.multiprocessors * 3 // 2
        use: {tile: 32}
      - use: {tile: 16}
      # Full tiles load 16 bytes at a time, which is not worth copying a misaligned view for.
      - when: min(a.alignment, b.alignment) >= 16
        use: {full_tile: true}

    algorithms:
      tiled:
        summary: Plain fused multiply-adds on tiles staged in shared memory.
        label: ""
        template: gemm/tiled.cu.j2
        tunables:
          tile: [32, 16, 64, 128]
          texture: {values: [false, true], label: tex}
          full_tile: [false, true]
          stepper: [hw, sw]
          index_bits: {values: [32, 64], default: 32, label: i}
        derived: &tiled_product
          # A 128-wide tile of complex128 would fill the register file, so it is done in quarters.
          patch: min(tile, 64 if dtype.size == 16 else 128)
          per_thread: max(2, patch // 16)
          threads: (patch // per_thread) ** 2
          # x & -x is the largest power of two that divides x.
          depth: min(16 if patch * dtype.size <= 512 else 8, tile & -tile)
          vector: min(per_thread & -per_thread, 16 // dtype.size)
          load_width: vector if full_tile and not texture else 1
          # Small tiles serve thin problems, where cuBLAS sums as a tree and so sets a higher standard.
          run: 128 if patch >= 64 else depth
        constraints:
          a tile is one patch or four: tile >= 4 and tile in (patch, 2 * patch)
          threads share a patch and its loads evenly: >
            patch % per_thread == depth % load_width == patch * depth % (threads * load_width) == 0
          textures are kept at tile 32 only: tile == 32 or not texture
          outside complex64 at tile 32, the sw stepper and 64-bit indices go together: >
            (dtype == complex64 and tile == 32) or (stepper == 'sw') == (index_bits == 64)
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
            grid: >
              [tiles_down, tiles_across] if stepper == 'hw'
              else min(tiles_down * tiles_across, 2048 // threads * device.multiprocessors)
            shared: &slabs
              slab_a: {type: dtype, shape: [2, depth, patch + vector]}
              slab_b: {type: dtype, shape: [2, depth, patch + vector]}
        check:
          problems:
            - {m: tile + 1, n: 2 * tile - 1, k: run + depth + 3}
            - {when: full_tile, m: 2 * tile, n: tile, k: 2 * tile}
            # More tiles than blocks, so that the sw stepper steps.
            - when: stepper == 'sw'
              m: tile * (2048 // threads + 1) * (1 if full_tile else device.multiprocessors) - (not full_tile)
              n: tile * device.multiprocessors if full_tile else 2
              k: tile if full_tile else 3

      split:
        summary: Three float16 tensor-core products, guarded so that they are as accurate as float32.
        template: gemm/split.cu.j2
        # Padding would take its scratch past 2.5 times the operands.
        pinned_only: >
          (round_up(m, tile) + round_up(n, tile)) * (round_up(k, panel) + 4) * 8
          + round_up(m, tile) * round_up(n, tile) // 8 + 2048
          + (min(m * n, tile * tile * device.multiprocessors) * 32 if k > segment * panel else 0)
          > 20 * (m + n) * k + m * n // 8
        tunables:
          stages: {values: [3], default: 3}
        derived:
          # Results that the guard flags are redone by the tiled product, in this form.
          tile: 128
          texture: false
          full_tile: false
          index_bits: 64
          <<: *tiled_product
          panel: 32 # of k, in one stage
          segment: 128 # panels
          strip: 64 # rows of one block that measures or packs
          strip_depth: 128
        constraints:
          the split product is written for complex64: dtype == complex64
        requires:
          wgmma needs a Hopper GPU (compute capability 9.0): device.capability == 90
        let:
          tiles_down: ceil_div(m, tile)
          tiles_across: ceil_div(n, tile)
          tiles: tiles_down * tiles_across
          blocks: min(tiles, device.multiprocessors)
          panels: ceil_div(k, panel)
          strips: (tiles_down + tiles_across) * (tile // strip) * ceil_div(k, strip_depth) if tiles else 0
        accepts:
          tile and panel counts are 32-bit: max(tiles, panels) < 2**30
        scratch:
          ranges: {type: uint32, shape: [tiles_down + tiles_across, tile, 4], zero: true}
          flag_counts: {type: uint32, shape: [tiles], zero: true}
          flags: {type: uint64, shape: [tiles, tile * tile // 64]}
          packed: {type: uint16, shape: [tiles_down + tiles_across, panels, 2, tile, 2 * panel]}
          set_aside: {type: dtype, shape: [blocks if panels > segment else 0, tile, tile]}
        kernels:
          measure:
            args: [m, n, k, a, b, tiles_down, ranges]
            block: 4 * strip
            grid: strips
          pack:
            args: [m, n, k, a, b, tiles_down, panels, ranges, packed]
            block: 4 * strip
            grid: strips
          multiply:
            args: [m, n, alpha, beta, c, tiles_down, tiles_across, panels,
                   ranges, packed, set_aside, flags, flag_counts]
            block: 384
            min_blocks: 1
            grid: blocks
            shared:
              staged: {type: uint16, shape: [stages, 2, 2, tile, 2 * panel], align: 1024}
              filled: {type: uint64, shape: [stages]}
              drained: {type: uint64, shape: [stages]}
              turn: {type: uint64, shape: [2]}
          mend:
            args: [k, alpha, a, b, beta, c, tiles_down, flags, flag_counts]
            block: 256
            grid: tiles
            shared:
              words: {type: uint64, shape: [tile * tile // 64]}
              warp_sums: {type: complex128, shape: [8]}
          redo:
            args: [m, n, k, alpha, a, b, beta, c, tiles_down, flags, flag_counts]
            block: threads
            grid: tiles
            shared: *slabs
        check:
          problems:
            - {m: tile + 1, n: tile - 1, k: (stages + 1) * panel + 1}
            - {m: tile * device.multiprocessors + 1, n: 8, k: panel}
            - {m: tile + 5, n: 100, k: panel + 1, inputs: kerngen.ops.gemm:with_outliers}
            # Totals are set aside twice, which would take the emulator too long.
            - {when: not device.emulated, m: 9, n: tile + 1, k: (2 * segment + 1) * panel + 1}

    check:
      reference: kerngen.ops.gemm:reference
      inputs: kerngen.ops.gemm:unread_as_nan
      terms: k
      problems:
        - {m: tile, n: tile, k: tile if full_tile else 5}
        - {m: tile, n: tile, k: tile if full_tile else 5, beta: 0}
        - {m: tile, n: tile, k: tile if full_tile else 5, alpha: 0}
        - {m: tile, n: tile, k: tile if full_tile else 5, alpha: 1, beta: 1}
