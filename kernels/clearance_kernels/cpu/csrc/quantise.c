// The search for each group's scale. A lane is a group, so that no sum crosses lanes.
#include "dtype.h"
#include "transpose.h"

#define GROUP 32

typedef struct {
    const char *weight; // [groups, GROUP]
    int64_t dtype, groups, bits;
    const float *reaches;
    int64_t candidates;
    uint8_t *values;
    uint16_t *scales;
} Quantise;

INLINE Floats steps_of(Floats x, Floats inverse, float middle) {
    const float rounder = 0x1.8p23f; // adding it leaves the nearest integer in the low bits
    return smaller(larger(multiply_add(x, inverse, splat(rounder)) - rounder, splat(-middle)), splat(middle - 1));
}

INLINE Floats inverse_or_zero(Floats x) { return choose(x == 0, splat(0), 1 / x); }

static Floats best_scales(const Quantise *a, const Floats x[GROUP], float middle) {
    Floats low = x[0], high = x[0], faults = splat(0);
    for (int i = 0; i < GROUP; i++) low = smaller(low, x[i]), high = larger(high, x[i]), faults += x[i] * 0;
    const Floats peak = choose(high > -low, high, low), unit = inverse_or_zero(peak);
    Floats best = splat(0), scales = peak / -middle;
    for (int64_t candidate = 0; candidate < a->candidates; candidate++) {
        const Floats inverse = -a->reaches[candidate] * unit;
        Floats overlap = splat(0), size = splat(0);
        for (int i = 0; i < GROUP; i++) {
            const Floats steps = steps_of(x[i], inverse, middle);
            overlap = multiply_add(steps, x[i], overlap);
            size = multiply_add(steps, steps, size);
        }
        const Floats fitted = overlap / size;
        const Ints better = fitted * overlap > best;
        best = choose(better, fitted * overlap, best), scales = choose(better, fitted, scales);
    }
    return scales + faults; // NaN if a weight is not finite
}

KERNEL(quantise, Quantise) {
    const float middle = 1 << (a->bits - 1);
    FOR_SHARE(batch, divide_up(a->groups, LANES)) {
        const int64_t first = batch * LANES, lanes = min(LANES, a->groups - first);
        Floats x[GROUP];
        for (int i = 0; i < GROUP; i += LANES) {
            for (int lane = 0; lane < LANES; lane++) {
                const int64_t group = first + min(lane, lanes - 1);
                x[i + lane] = load_as(a->dtype, a->weight + (group * GROUP + i) * size_of(a->dtype));
            }
            transpose(x + i);
        }
        const Floats scales = best_scales(a, x, middle);
        uint16_t halves[LANES];
        for (int lane = 0; lane < LANES; lane++) halves[lane] = to_float16(scales[lane]);
        const Floats inverse = inverse_or_zero(load_float16(halves));
        Bits quads[GROUP / 4] = {0};
        for (int i = 0; i < GROUP; i++)
            quads[i / 4] |= (Bits)__builtin_convertvector(steps_of(x[i], inverse, middle) + middle, Ints) << i % 4 * 8;
        for (int64_t lane = 0; lane < lanes; lane++) {
            a->scales[first + lane] = halves[lane];
            uint32_t *to = (uint32_t *)(a->values + (first + lane) * GROUP);
            UNROLL for (int i = 0; i < GROUP / 4; i++) to[i] = quads[i][lane];
        }
    }
}
