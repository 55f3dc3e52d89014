// Activation functions.
#include "vector.h"

typedef struct {
    Rows x;
    int64_t width; // of the result
    Rows out;
} Activation;

KERNEL(gated_silu, Activation) {
    const int64_t width = a->width;
    FOR_SHARE(row, rows) {
        const float *gate = row_at(a->x, row), *up = gate + width;
        float *out = row_at(a->out, row);
        for (int64_t i = 0; i < width; i += LANES)
            store_some(out + i, silu(load_some(gate + i, width - i)) * load_some(up + i, width - i), width - i);
    }
}

INLINE void apply(Floats (*function)(Floats), const Activation *a, int64_t rows, const Team *team) {
    const int64_t width = a->width;
    FOR_SHARE(row, rows) {
        const float *x = row_at(a->x, row);
        float *out = row_at(a->out, row);
        for (int64_t i = 0; i < width; i += LANES) store_some(out + i, function(load_some(x + i, width - i)), width - i);
    }
}

static inline Floats relu(Floats x) { return choose(x < 0, splat(0), x); }

static inline Floats gelu(Floats x) {
    Floats erf = x * (float)M_SQRT1_2;
    for (int i = 0; i < LANES; i++) erf[i] = erff(erf[i]);
    return 0.5f * x * (1.0f + erf);
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
static inline Floats gelu_tanh(Floats x) {
    const float twice_sqrt_2_over_pi = 1.5957691216f;
    return x * sigmoid(twice_sqrt_2_over_pi * (x + 0.044715f * x * x * x));
}

KERNEL(relu, Activation) { apply(relu, a, rows, team); }
KERNEL(gelu, Activation) { apply(gelu, a, rows, team); }
KERNEL(gelu_tanh, Activation) { apply(gelu_tanh, a, rows, team); }
