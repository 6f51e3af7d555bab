// Sums each row of x in one block. The bug is on purpose: README.md shows how a sweep finds it.
__global__ void row_sums(int rows, int n, const float *x, float *sums)
{
    __shared__ float partial[THREADS / 32];
    float sum = 0;
    for (int i = threadIdx.x; i < n; i += THREADS) sum += x[blockIdx.x * n + i];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    for (int warp = 1; warp < THREADS / 32; ++warp) sum += partial[warp];
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
