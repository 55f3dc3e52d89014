// Moving and adding rows.
#include "vector.h"

typedef struct {
    Rows x;
    int64_t x_rows;
    const int32_t *indices;
    int64_t width;
    Rows out;
} GatherRows;

KERNEL(gather_rows, GatherRows) {
    FOR_SHARE(row, rows) {
        const int64_t index = a->indices[row];
        if (index < 0 || index >= a->x_rows) fail(team, "gather_rows was given a row that its input does not have");
        else memcpy(row_at(a->out, row), row_at(a->x, index), a->width * sizeof(float));
    }
}

typedef struct {
    Rows x, values;
    const int32_t *replaced;
    int64_t width;
    Rows out;
} ReplaceRows;

KERNEL(replace_rows, ReplaceRows) {
    FOR_SHARE(row, rows)
        memcpy(row_at(a->out, row), row_at(a->replaced[row] ? a->values : a->x, row), a->width * sizeof(float));
}

typedef struct {
    Rows x, y;
    int64_t width;
    Rows out;
} Add;

KERNEL(add, Add) {
    const int64_t width = a->width;
    FOR_SHARE(row, rows) {
        const float *x = row_at(a->x, row), *y = row_at(a->y, row);
        float *out = row_at(a->out, row);
        for (int64_t i = 0; i < width; i += LANES)
            store_some(out + i, load_some(x + i, width - i) + load_some(y + i, width - i), width - i);
    }
}

typedef struct {
    Rows x;
    double factor;
    int64_t width;
    Rows out;
} Times;

KERNEL(times, Times) {
    const int64_t width = a->width;
    FOR_SHARE(row, rows) {
        const float *x = row_at(a->x, row);
        float *out = row_at(a->out, row);
        for (int64_t i = 0; i < width; i += LANES)
            store_some(out + i, load_some(x + i, width - i) * (float)a->factor, width - i);
    }
}

typedef struct {
    Heads x, y;
    int64_t heads, x_width, y_width;
    Heads out;
} Concat;

KERNEL(concat, Concat) {
    FOR_SHARE(i, rows * a->heads) {
        const int64_t row = i / a->heads, head = i % a->heads;
        float *out = head_at(a->out, row, head);
        memcpy(out, head_at(a->x, row, head), a->x_width * sizeof(float));
        memcpy(out + a->x_width, head_at(a->y, row, head), a->y_width * sizeof(float));
    }
}
