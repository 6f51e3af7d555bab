/* C = alpha op(A) op(B) + beta C, column-major, in the classic style: one body, built many times under macros.
 *
 *     nvcc -c gemm.cu -DTRANSA=1 -DCONJGA=1 -DTILE_DIM=32 -DUSE_TEX
 *
 * Nothing in this file knows of kerngen.
 */
#include <cuComplex.h>
#include <cuda_runtime.h>
#include <stdio.h>

#ifndef TILE_DIM
#define TILE_DIM 16
#endif

#define ROWS_PER_PASS (256 / TILE_DIM)
#define PASSES (TILE_DIM / ROWS_PER_PASS)
#if TILE_DIM % ROWS_PER_PASS != 0
#error The threads must divide the tile evenly.
#endif

#if FAST_IMUL
#define IMUL(x, y) __mul24(x, y)
#else
#define IMUL(x, y) ((long long)(x) * (y))
#endif

#ifdef USE_TEX
typedef cudaTextureObject_t Operand;
#define FETCH(operand, at) tex1Dfetch<cuComplex>(operand, at)
#else
typedef const cuComplex *Operand;
#define FETCH(operand, at) (operand)[at]
#endif

typedef struct {
    int m, n, k;
    cuComplex alpha;
    Operand a;
    int lda;
    Operand b;
    int ldb;
    cuComplex beta;
    cuComplex *c;
    int ldc;
} GemmParams;

__global__ void cgemm(GemmParams p)
{
    __shared__ cuComplex tileA[TILE_DIM][TILE_DIM + 1], tileB[TILE_DIM][TILE_DIM + 1];
#if USE_MIXED_STEPPER
    for (int column0 = blockIdx.y * TILE_DIM; column0 < p.n; column0 += gridDim.y * TILE_DIM)
        for (int row0 = blockIdx.x * TILE_DIM; row0 < p.m; row0 += gridDim.x * TILE_DIM) {
#include "gemm_body.h"
        }
#else
    const int row0 = blockIdx.x * TILE_DIM, column0 = blockIdx.y * TILE_DIM;
#include "gemm_body.h"
#endif
}

cudaError_t launchCgemm(const GemmParams &p, cudaStream_t stream)
{
    const dim3 grid((p.m + TILE_DIM - 1) / TILE_DIM, (p.n + TILE_DIM - 1) / TILE_DIM);
    cgemm<<<grid, dim3(TILE_DIM, ROWS_PER_PASS), 0, stream>>>(p);
    const cudaError_t status = cudaGetLastError();
    if (status != cudaSuccess) fprintf(stderr, "cgemm: %s\n", cudaGetErrorString(status));
    return status;
}
