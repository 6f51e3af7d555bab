// The interface of CUDA's cuComplex.h, for the emulator and for NVRTC, which have no toolkit at hand.
#pragma once

typedef float2 cuFloatComplex, cuComplex;
typedef double2 cuDoubleComplex;

#define KERNGEN_COMPLEX(Complex, Real, f)                                                                   \
    __device__ static inline Complex make_##Complex(Real x, Real y) { return {x, y}; }                      \
    __device__ static inline Real cuCreal##f(Complex a) { return a.x; }                                     \
    __device__ static inline Real cuCimag##f(Complex a) { return a.y; }                                     \
    __device__ static inline Real cuCabs##f(Complex a) { return hypot##f(a.x, a.y); }                       \
    __device__ static inline Complex cuConj##f(Complex a) { return {a.x, -a.y}; }                           \
    __device__ static inline Complex cuCadd##f(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; }     \
    __device__ static inline Complex cuCsub##f(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; }     \
    __device__ static inline Complex cuCmul##f(Complex a, Complex b)                                        \
    {                                                                                                       \
        return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};                                              \
    }                                                                                                       \
    __device__ static inline Complex cuCfma##f(Complex a, Complex b, Complex c)                             \
    {                                                                                                       \
        return cuCadd##f(cuCmul##f(a, b), c);                                                               \
    }                                                                                                       \
    __device__ static inline Complex cuCdiv##f(Complex a, Complex b)                                        \
    {                                                                                                       \
        const Real size = fmax##f(fabs##f(b.x), fabs##f(b.y)); /* |b|^2 could overflow */                   \
        const Real x = b.x / size, y = b.y / size, norm = x * x + y * y;                                    \
        return cuCmul##f({a.x / size, a.y / size}, {x / norm, -y / norm});                                  \
    }

KERNGEN_COMPLEX(cuFloatComplex, float, f)
KERNGEN_COMPLEX(cuDoubleComplex, double, )

__device__ static inline cuComplex make_cuComplex(float x, float y) { return {x, y}; }
__device__ static inline cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex a) { return {a.x, a.y}; }
__device__ static inline cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex a) { return {float(a.x), float(a.y)}; }
