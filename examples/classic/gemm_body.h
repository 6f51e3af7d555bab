/* One tile of C, at (row0, column0). Both shared tiles are indexed as [step along k][line]. */
const int lane = threadIdx.x;
const cuComplex zero = make_cuComplex(0, 0);
cuComplex sums[PASSES];
for (int pass = 0; pass < PASSES; pass++) sums[pass] = zero;

#if FULL_TILES_ONLY
#define INSIDE(test) 1
#else
#define INSIDE(test) (test)
#endif

for (int k0 = 0; k0 < p.k; k0 += TILE_DIM) {
    for (int line = threadIdx.y; line < TILE_DIM; line += ROWS_PER_PASS) {
#if TRANSA
        tileA[lane][line] = INSIDE(row0 + line < p.m && k0 + lane < p.k) ? FETCH(p.a, k0 + lane + IMUL(row0 + line, p.lda)) : zero;
#else
        tileA[line][lane] = INSIDE(row0 + lane < p.m && k0 + line < p.k) ? FETCH(p.a, row0 + lane + IMUL(k0 + line, p.lda)) : zero;
#endif
#if TRANSB
        tileB[line][lane] = INSIDE(column0 + lane < p.n && k0 + line < p.k) ? FETCH(p.b, column0 + lane + IMUL(k0 + line, p.ldb)) : zero;
#else
        tileB[lane][line] = INSIDE(column0 + line < p.n && k0 + lane < p.k) ? FETCH(p.b, k0 + lane + IMUL(column0 + line, p.ldb)) : zero;
#endif
    }
    __syncthreads();
    for (int step = 0; step < TILE_DIM; step++) {
        cuComplex left = tileA[step][lane];
#if CONJGA
        left = cuConjf(left);
#endif
        for (int pass = 0; pass < PASSES; pass++) {
            cuComplex right = tileB[step][threadIdx.y + pass * ROWS_PER_PASS];
#if CONJGB
            right = cuConjf(right);
#endif
            sums[pass] = cuCfmaf(left, right, sums[pass]);
        }
    }
    __syncthreads();
}

for (int pass = 0; pass < PASSES; pass++) {
    const int row = row0 + lane, column = column0 + threadIdx.y + pass * ROWS_PER_PASS;
    if (INSIDE(row < p.m && column < p.n)) {
        cuComplex *result = p.c + row + IMUL(column, p.ldc);
        *result = cuCfmaf(p.alpha, sums[pass], cuCmulf(p.beta, *result));
    }
}
