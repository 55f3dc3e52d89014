// All the experts of a layer in one call. Each is an ordinary packed matrix, so a pair's sums ignore the other pairs.
#include "matrix.h"

typedef struct {
    Heads x;
    int64_t top_k;
    Matrix first; // the others follow it in memory
    int64_t experts;
    const int32_t *order, *starts;
    const float *weights; // or NULL
    Rows inputs, products; // scratch, in the order of `order`
    Rows out;
} GroupedLinear;

KERNEL(grouped_linear, GroupedLinear) {
    const int64_t pairs = a->starts[a->experts], panels = panel_count(&a->first), width = a->first.out_features;
    FOR_SHARE(i, pairs) {
        const float *x = head_at(a->x, a->order[i] / a->top_k, a->order[i] % a->top_k);
        memcpy(row_at(a->inputs, i), x, a->first.in_features * sizeof(float));
    }
    barrier(team);
    Matrix matrix = a->first;
    for (int64_t expert = 0; expert < a->experts; expert++, matrix.data += panels * panel_bytes(&matrix)) {
        const int64_t start = a->starts[expert];
        const Rows x = {row_at(a->inputs, start), a->inputs.stride};
        const Rows products = {row_at(a->products, start), a->products.stride};
        multiply(&matrix, share(team, panels), x, a->starts[expert + 1] - start, products);
    }
    barrier(team);
    FOR_SHARE(i, pairs) {
        const float weight = a->weights ? a->weights[a->order[i]] : 1, *product = row_at(a->products, i);
        float *out = row_at(a->out, a->order[i]);
        for (int64_t j = 0; j < width; j += LANES)
            store_some(out + j, load_some(product + j, width - j) * weight, width - j);
    }
}

typedef struct {
    Heads pairs;
    Rows shared; // its data may be NULL
    int64_t top_k, width;
    Rows out;
} SumPairs;

KERNEL(sum_pairs, SumPairs) {
    FOR_SHARE(row, rows) {
        for (int64_t i = 0; i < a->width; i += LANES) {
            const int64_t left = a->width - i;
            Floats total = a->shared.data ? load_some(row_at(a->shared, row) + i, left) : splat(0);
            for (int64_t pair = 0; pair < a->top_k; pair++) total += load_some(head_at(a->pairs, row, pair) + i, left);
            store_some(row_at(a->out, row) + i, total, left);
        }
    }
}
