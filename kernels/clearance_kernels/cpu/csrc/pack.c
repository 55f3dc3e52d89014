// Writing a packed matrix, and reading its rows back.
#include "matrix.h"

typedef struct {
    const char *weight;
    int64_t stride;
    Matrix matrix;
} Pack;

INLINE void pack_panel(const Pack *a, int64_t panel, int64_t dtype) {
    const int64_t size = size_of(dtype), depth = a->matrix.in_features, stride = a->stride;
    const int64_t columns = min(PANEL, a->matrix.out_features - panel * PANEL);
    const char *from = a->weight + panel * PANEL * stride * size;
    char *to = a->matrix.data + panel * panel_bytes(&a->matrix);
    if (columns < PANEL) memset(to, 0, panel_bytes(&a->matrix));
    for (int64_t start = 0; start < depth; start += 64) { // a stretch at a time, so that what is written stays in L1
        const int64_t end = min(start + 64, depth);
        for (int64_t column = 0; column < columns; column++) {
            int64_t place = dtype == BFLOAT16 ? column % LANES * 2 + column / LANES : column;
            UNROLL for (int64_t k = start; k < end; k++)
                memcpy(to + (k * PANEL + place) * size, from + (column * stride + k) * size, size);
        }
    }
}

KERNEL(pack, Pack) {
    FOR_SHARE(panel, rows) {
        if (a->matrix.dtype == BFLOAT16) pack_panel(a, panel, BFLOAT16);
        else if (a->matrix.dtype == FLOAT16) pack_panel(a, panel, FLOAT16);
        else pack_panel(a, panel, FLOAT32);
    }
}

typedef struct {
    const int32_t *ids;
    Matrix matrix;
    int64_t first_id;
    Rows out;
} Embedding;

KERNEL(embedding, Embedding) {
    const Matrix *matrix = &a->matrix;
    FOR_SHARE(row, rows) {
        float *out = row_at(a->out, row);
        int64_t column = a->ids[row] - a->first_id;
        if (column < 0 || column >= matrix->out_features) {
            memset(out, 0, matrix->in_features * sizeof(float));
            continue;
        }
        const char *panel = matrix->data + column / PANEL * panel_bytes(matrix);
        for (int64_t k = 0; k < matrix->in_features; k++) {
            Floats weights[2];
            load_weights(matrix->dtype, panel + k * PANEL * size_of(matrix->dtype), weights);
            out[k] = weights[column % PANEL / LANES][column % LANES];
        }
    }
}
