// The types that weights and caches are stored in. All arithmetic is float32, so no CPU needs any in half precision.
#pragma once

#include "vector.h"

enum { FLOAT32, BFLOAT16, FLOAT16 }; // as in launch.py

typedef uint16_t Halves __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

INLINE int64_t size_of(int64_t dtype) { return dtype == FLOAT32 ? 4 : 2; }

INLINE Bits load_halves(const void *from) { return __builtin_convertvector(*(const Halves *)from, Bits); }

INLINE Floats load_bfloat16(const void *from) {
#if defined(__AVX2__) && LANES == 8
    return (Floats)((Bits)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)) << 16); // GCC would convert it half by half
#else
    return (Floats)(load_halves(from) << 16);
#endif
}

INLINE Floats load_float16(const void *from) {
#if defined(__AVX512F__)
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
#elif defined(__AVX2__)
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
#elif defined(__aarch64__)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from))); // every Armv8 core has this conversion
#else
    const uint32_t rebias = (127 - 15) << 23;
    Bits bits = load_halves(from), exponent = bits & 0x7c00;
    Bits normal = ((bits & 0x7fff) << 13) + rebias;
    normal += (Bits)(exponent == 0x7c00) & rebias; // infinity and NaN keep the largest exponent
    Floats subnormal = __builtin_convertvector((Ints)(bits & 0x3ff), Floats) * 0x1p-24f;
    return (Floats)((Bits)choose(exponent == 0, subnormal, (Floats)normal) | (bits & 0x8000) << 16);
#endif
}

INLINE Floats load_as(int64_t dtype, const void *from) {
    return dtype == FLOAT32 ? load(from) : dtype == BFLOAT16 ? load_bfloat16(from) : load_float16(from);
}

INLINE uint32_t bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

// Drops the low `count` bits, rounding to nearest and ties to even.
INLINE Bits round_off(Bits bits, int count) { return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count; }

INLINE void store_halves(void *to, Bits bits) { *(Halves *)to = __builtin_convertvector(bits, Halves); }

INLINE void store_bfloat16(void *to, Floats x) {
    store_halves(to, round_off((Bits)choose(x != x, splat(NAN), x), 16));
}

INLINE void store_float16(void *to, Floats x) {
#if defined(__AVX512F__)
    _mm256_storeu_si256(to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
    _mm_storeu_si128(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(x)));
#else
    const Floats size = smaller(splat(0x1p16f), (Floats)((Bits)x & 0x7fffffff)); // which becomes infinity
    const Bits subnormal = (Bits)(size + 0.5f) - (Bits)splat(0.5f); // the sum rounds to steps of 2^-24
    const Bits normal = round_off((Bits)size - ((127 - 15) << 23), 13);
    const Bits bits = (Bits)choose(size < 0x1p-14f, (Floats)subnormal, (Floats)normal), is_nan = (Bits)(x != x);
    store_halves(to, ((Bits)x >> 16 & 0x8000) | (bits & ~is_nan) | (0x7e00 & is_nan));
#endif
}

INLINE uint16_t to_float16(float x) {
    uint16_t halves[LANES];
    store_float16(halves, splat(x));
    return halves[0];
}
