// Scaling activations by other activations, or by their position.
#include "sharing.h"
#include "vector.h"

typedef struct {
    Rows x, gate;
    int64_t width, gate_width;
    Rows out;
} SigmoidGate;

KERNEL(sigmoid_gate, SigmoidGate) {
    FOR_STRETCHES(own, rows, a->width) {
        const float *x = row_at(a->x, own.row), *gate = row_at(a->gate, own.row);
        for (int64_t i = own.start; i < own.end; i += LANES) {
            const int64_t left = own.end - i;
            const Floats logits = a->gate_width == 1 ? splat(*gate) : load_some(gate + i, left);
            store_some(row_at(a->out, own.row) + i, load_some(x + i, left) * sigmoid(logits), left);
        }
    }
}

typedef struct {
    Heads x, gate;
    int64_t heads, width;
    float *out;
} SiluGate;

// `out` may be `x`.
KERNEL(silu_gate, SiluGate) {
    FOR_SHARE(i, rows * a->heads) {
        const int64_t row = i / a->heads, head = i % a->heads, width = a->width;
        const float *x = head_at(a->x, row, head), *gate = head_at(a->gate, row, head);
        for (int64_t j = 0; j < width; j += LANES) {
            const Floats gated = load_some(x + j, width - j) * silu(load_some(gate + j, width - j));
            store_some(a->out + i * width + j, gated, width - j);
        }
    }
}

typedef struct {
    Heads q;
    const int32_t *positions;
    int64_t first, period;
    double strength;
    int64_t heads, width;
    float *out;
} ScaleQueries;

KERNEL(scale_queries, ScaleQueries) {
    FOR_SHARE(i, rows * a->heads) {
        const int64_t row = i / a->heads, width = a->width;
        const float factor = 1 + (float)a->strength * log1pf((a->positions[row] + a->first) / a->period);
        const float *q = head_at(a->q, row, i % a->heads);
        for (int64_t j = 0; j < width; j += LANES)
            store_some(a->out + i * width + j, load_some(q + j, width - j) * factor, width - j);
    }
}
