// The sampler's weights, and their sums.
//
// A seed's token depends on their last bits, and earlier releases computed them with NumPy. So `weigh` and
// `pairwise_sum` round as NumPy's float32 `exp` and `sum` do on x86, whatever the vector width.
#pragma once

#include "vector.h"

// e^((logits - peak) / temperature), as a ratio of polynomials with NumPy's coefficients. It is 0 below e^-87.
INLINE Floats weigh(Floats logits, float peak, float temperature) {
    const float rounder = 0x1.8p23f, ln2_high = 6.93145752e-1f, ln2_low = 1.42860677e-6f;
    const float above[] = {6.757896990527504603057e-3f, 5.114512081637298353406e-2f, 2.473615434895520810817e-1f,
                           7.257664613233124478488e-1f, 1};
    const Floats exponent = (logits - peak) / temperature, x = larger(exponent, splat(-87.0f));
    const Floats rounded = multiply_add(x, splat(1.44269504f), splat(rounder)), power = rounded - rounder;
    const Floats rest = multiply_add(power, splat(-ln2_low), multiply_add(power, splat(-ln2_high), x));
    Floats numerator = splat(5.082762527590693718096e-4f), denominator = splat(2.159509375685829852307e-2f);
    UNROLL for (int i = 0; i < 5; i++) numerator = multiply_add(numerator, rest, splat(above[i]));
    denominator = multiply_add(multiply_add(denominator, rest, splat(-2.742335390411667452936e-1f)), rest, splat(1));
    const Floats two_to_the_power = (Floats)(((Bits)rounded + 127) << 23);
    return choose(exponent < -87.0f, splat(0), numerator / denominator * two_to_the_power);
}

typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));

// Halves, down to at most 128 values, which eight running sums share.
static float pairwise_sum(const float *x, int64_t count) {
    if (count > 128) {
        const int64_t half = count / 16 * 8;
        return pairwise_sum(x, half) + pairwise_sum(x + half, count - half);
    }
    Four a = {0}, b = {0};
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) a += *(const Four *)(x + i), b += *(const Four *)(x + i + 4);
    float sum = ((a[0] + a[1]) + (a[2] + a[3])) + ((b[0] + b[1]) + (b[2] + b[3]));
    for (; i < count; i++) sum += x[i];
    return sum;
}

typedef double Doubles __attribute__((vector_size(4 * LANES)));

INLINE Doubles widened_half(Floats x, const int half) {
#if defined(__AVX512F__)
    const __m512d both = (__m512d)x;
    return _mm512_cvtps_pd((__m256)(half ? _mm512_extractf64x4_pd(both, 1) : _mm512_castpd512_pd256(both)));
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(x, 1) : _mm256_castps256_ps128(x));
#else
    Doubles wide;
    UNROLL for (int i = 0; i < LANES / 2; i++) wide[i] = x[half * LANES / 2 + i];
    return wide;
#endif
}

// Of the weights that reach `least`. Float64 holds such a sum so nearly exactly that its order does not matter.
INLINE double sum_from(const float *weights, int64_t count, float least) {
    Doubles sums = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        const Floats x = load_some(weights + i, count - i), kept = choose(x >= least, x, splat(0));
        sums += widened_half(kept, 0) + widened_half(kept, 1);
    }
    double sum = 0;
    UNROLL for (int i = 0; i < LANES / 2; i++) sum += sums[i];
    return sum;
}
