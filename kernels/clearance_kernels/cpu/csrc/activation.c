// Activation functions.
#include "sharing.h"
#include "vector.h"

typedef struct {
    Rows x;
    int64_t width; // of the result
    Rows out;
} Activation;

INLINE void apply_gated(Floats (*function)(Floats), const Activation *a, int64_t rows, const Team *team) {
    FOR_STRETCHES(own, rows, a->width) {
        const float *gate = row_at(a->x, own.row), *up = gate + a->width;
        float *out = row_at(a->out, own.row);
        for (int64_t i = own.start; i < own.end; i += LANES) {
            const int64_t left = own.end - i;
            store_some(out + i, function(load_some(gate + i, left)) * load_some(up + i, left), left);
        }
    }
}

INLINE void apply(Floats (*function)(Floats), const Activation *a, int64_t rows, const Team *team) {
    FOR_STRETCHES(own, rows, a->width) {
        const float *x = row_at(a->x, own.row);
        float *out = row_at(a->out, own.row);
        for (int64_t i = own.start; i < own.end; i += LANES)
            store_some(out + i, function(load_some(x + i, own.end - i)), own.end - i);
    }
}

static inline Floats relu(Floats x) { return choose(x < 0, splat(0), x); }

// x times the normal distribution up to x, whose tail is Abramowitz and Stegun's 7.1.26: good to about 1e-7.
static inline Floats gelu(Floats x) {
    const float coefficients[] = {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
    const Floats z = choose(x < 0, -x, x) * (float)M_SQRT1_2, t = 1.0f / (1.0f + 0.3275911f * z);
    Floats series = splat(0);
    UNROLL for (int i = 0; i < 5; i++) series = (series + coefficients[i]) * t;
    const Floats tail = 0.5f * series * exponential(-z * z);
    return x * choose(x < 0, tail, 1.0f - tail);
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
static inline Floats gelu_tanh(Floats x) {
    const float twice_sqrt_2_over_pi = 1.5957691216f;
    return x * sigmoid(twice_sqrt_2_over_pi * (x + 0.044715f * x * x * x));
}

KERNEL(gated_silu, Activation) { apply_gated(silu, a, rows, team); }
KERNEL(gated_gelu, Activation) { apply_gated(gelu_tanh, a, rows, team); }
KERNEL(relu, Activation) { apply(relu, a, rows, team); }
KERNEL(gelu, Activation) { apply(gelu, a, rows, team); }
KERNEL(gelu_tanh, Activation) { apply(gelu_tanh, a, rows, team); }
