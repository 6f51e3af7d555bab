// CUDA's intrinsics for bits and arithmetic. The fast ones are as exact here as their plain forms.
#pragma once

#define _GLIBCXX_BITS_SPECFUN_H  // leaves out Bessel functions and their kin, most of <math.h>'s compile time
#include <math.h>

#include "kerngen_threads.h"

// Bits.

static inline int __float_as_int(float x) { return emulator::bits_as<int>(x); }
static inline unsigned __float_as_uint(float x) { return emulator::bits_as<unsigned>(x); }
static inline float __int_as_float(int x) { return emulator::bits_as<float>(x); }
static inline float __uint_as_float(unsigned x) { return emulator::bits_as<float>(x); }
static inline long long __double_as_longlong(double x) { return emulator::bits_as<long long>(x); }
static inline double __longlong_as_double(long long x) { return emulator::bits_as<double>(x); }
static inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
static inline int __double2loint(double x) { return __double_as_longlong(x); }
static inline double __hiloint2double(int high, int low) { return __longlong_as_double((unsigned long long)high << 32 | unsigned(low)); }

static inline int __popc(unsigned x) { return __builtin_popcount(x); }
static inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
static inline int __ffs(int x) { return __builtin_ffs(x); }
static inline int __ffsll(long long x) { return __builtin_ffsll(x); }
static inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
static inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

static inline unsigned long long __brevll(unsigned long long x)
{
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (x >> bit & 1);
    return reversed;
}

static inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

static inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors)
{
    const unsigned long long both = (unsigned long long)high << 32 | low;
    unsigned picked = 0;
    for (int i = 0; i < 4; ++i) picked |= unsigned(both >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
    return picked;
}

static inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return ((unsigned long long)high << 32 | low) << (by & 31) >> 32; }
static inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return ((unsigned long long)high << 32 | low) >> (by & 31); }

// Integers.

static inline int __mul24(int a, int b) { return (long long)(int(unsigned(a) << 8) >> 8) * (int(unsigned(b) << 8) >> 8); }
static inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
static inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
static inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
static inline unsigned __sad(int a, int b, unsigned sum) { return (a > b ? unsigned(a) - b : unsigned(b) - a) + sum; }
static inline unsigned __usad(unsigned a, unsigned b, unsigned sum) { return (a > b ? a - b : b - a) + sum; }

// As on the GPU, a NaN loses to a number.
template <class A, class B>
static inline auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class A, class B>
static inline auto max(A a, B b) -> decltype(a + b) { return b > a || a != a ? b : a; }

static inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
static inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
static inline long long llmin(long long a, long long b) { return min(a, b); }
static inline long long llmax(long long a, long long b) { return max(a, b); }

// Floats, rounded to nearest. Macros, where the C library has taken a name or may come to.

#define __expf(x) expf(x)
#define __exp10f(x) powf(10, x)
#define __logf(x) logf(x)
#define __log2f(x) log2f(x)
#define __log10f(x) log10f(x)
#define __sinf(x) sinf(x)
#define __cosf(x) cosf(x)
#define __tanf(x) tanf(x)
#define __tanhf(x) tanhf(x)
#define __powf(x, y) powf(x, y)
#define __sincosf(x, sine, cosine) emulator::sine_cosine<float>(x, sine, cosine)
#define sincosf(x, sine, cosine) emulator::sine_cosine<float>(x, sine, cosine)
#define rsqrtf(x) (1 / sqrtf(x))
#define rsqrt(x) (1 / sqrt(x))
#define rcbrtf(x) (1 / cbrtf(x))
#define rcbrt(x) (1 / cbrt(x))
#define sinpif(x) float(emulator::sine_pi(float(x)))
#define cospif(x) float(emulator::cosine_pi(float(x)))
#define sinpi(x) emulator::sine_pi(x)
#define cospi(x) emulator::cosine_pi(x)

namespace emulator {

template <class T>
static KERNGEN_INLINE void sine_cosine(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }

static inline double sine_pi(double x)
{
    const double turn = remainder(x, 2);  // exact, and within [-1, 1]
    return sin(M_PI * (fabs(turn) > 0.5 ? copysign(1, turn) - turn : turn));
}

static inline double cosine_pi(double x) { return sine_pi(0.5 - fabs(remainder(x, 2))); }

// A GPU's conversions saturate, where C's are undefined.
template <class To>
static inline To saturated(double x)
{
    constexpr bool has_sign = To(-1) < 0;
    constexpr To most = ~0ull >> (64 - 8 * sizeof(To) + has_sign), least = has_sign ? -most - 1 : 0;
    return x != x ? 0 : x >= double(most) ? most : x <= double(least) ? least : To(x);
}

}  // namespace emulator

static KERNGEN_INLINE void sincospif(float x, float* sine, float* cosine) { *sine = sinpif(x), *cosine = cospif(x); }
static KERNGEN_INLINE void sincospi(double x, double* sine, double* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
static inline float normcdff(float x) { return erfc(-x * M_SQRT1_2) / 2; }
static inline double normcdf(double x) { return erfc(-x * M_SQRT1_2) / 2; }
static inline float norm3df(float x, float y, float z) { return hypot(hypot(double(x), double(y)), double(z)); }
static inline float rhypotf(float x, float y) { return 1 / hypotf(x, y); }
static inline float fdividef(float x, float y) { return x / y; }
static inline float __fdividef(float x, float y) { return x / y; }
static inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
static inline float __frsqrt_rn(float x) { return 1 / sqrt(double(x)); }
static inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
static inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
static inline float __double2float_rn(double x) { return x; }

#define KERNGEN_ARITHMETIC(T, letter)                                \
    static inline T __##letter##add_rn(T a, T b) { return a + b; }   \
    static inline T __##letter##sub_rn(T a, T b) { return a - b; }   \
    static inline T __##letter##mul_rn(T a, T b) { return a * b; }   \
    static inline T __##letter##div_rn(T a, T b) { return a / b; }   \
    static inline T __##letter##rcp_rn(T a) { return 1 / a; }        \
    static inline T __##letter##sqrt_rn(T a) { return sqrt(a); }

KERNGEN_ARITHMETIC(float, f)
KERNGEN_ARITHMETIC(double, d)

#define KERNGEN_CONVERSIONS(Float, name, Integer)                                                              \
    static inline Float __##name##2##Float##_rn(Integer x) { return x; }                                       \
    static inline Integer __##Float##2##name##_rn(Float x) { return emulator::saturated<Integer>(rint(x)); }   \
    static inline Integer __##Float##2##name##_rz(Float x) { return emulator::saturated<Integer>(trunc(x)); }  \
    static inline Integer __##Float##2##name##_rd(Float x) { return emulator::saturated<Integer>(floor(x)); }  \
    static inline Integer __##Float##2##name##_ru(Float x) { return emulator::saturated<Integer>(ceil(x)); }

#define KERNGEN_ALL_CONVERSIONS(Float)         \
    KERNGEN_CONVERSIONS(Float, int, int)       \
    KERNGEN_CONVERSIONS(Float, uint, unsigned) \
    KERNGEN_CONVERSIONS(Float, ll, long long)  \
    KERNGEN_CONVERSIONS(Float, ull, unsigned long long)

KERNGEN_ALL_CONVERSIONS(float)
KERNGEN_ALL_CONVERSIONS(double)
