// Rotary position embeddings, and the write to the cache.
#include "cache.h"

typedef struct {
    const int32_t *positions;
    int64_t stride, axis_count;
    const int32_t *axes; // or NULL
    const float *frequencies;
    int64_t half;
    double scale;
    Rows out;
} RopeAngles;

KERNEL(rope_angles, RopeAngles) {
    FOR_SHARE(row, rows) {
        float *out = row_at(a->out, row);
        for (int64_t i = 0; i < a->half; i++) {
            const int64_t axis = a->axes ? a->axes[i] : 0;
            if (axis < 0 || axis >= a->axis_count) {
                fail(team, "rope_angles was given an axis that its positions do not have");
                return;
            }
            const float angle = (float)a->positions[row * a->stride + axis] * a->frequencies[i];
            out[i] = cosf(angle) * (float)a->scale;
            out[a->half + i] = sinf(angle) * (float)a->scale;
        }
    }
}

INLINE void rotate_head(const float *x, const float *angles, int64_t half, int64_t head_dim, float *out) {
    for (int64_t i = 0; i < half; i += LANES) {
        const int64_t count = half - i;
        const Floats cos = load_some(angles + i, count), sin = load_some(angles + half + i, count);
        const Floats first = load_some(x + i, count), second = load_some(x + half + i, count);
        store_some(out + i, first * cos - second * sin, count);
        store_some(out + half + i, second * cos + first * sin, count);
    }
    if (2 * half < head_dim) memcpy(out + 2 * half, x + 2 * half, (head_dim - 2 * half) * sizeof(float));
}

typedef struct {
    Heads x;
    Rows angles;
    int64_t half, heads, head_dim;
    Heads out;
} Rotate;

static void rotate_row(const Rotate *a, int64_t row) {
    for (int64_t head = 0; head < a->heads; head++)
        rotate_head(head_at(a->x, row, head), row_at(a->angles, row), a->half, a->head_dim, head_at(a->out, row, head));
}

KERNEL(rotate, Rotate) { FOR_SHARE(row, rows) rotate_row(a, row); }

typedef struct {
    Rotate q;
    Heads k, v;
    Cache cache;
    const int32_t *slots;
} RopeKvWrite;

INLINE void write_head(const RopeKvWrite *a, int64_t row, int64_t head, const int64_t dtype) {
    const int64_t head_dim = a->cache.head_dim, block = a->slots[row] / BLOCK_SIZE, offset = a->slots[row] % BLOCK_SIZE;
    char *keys = keys_at(&a->cache, block, head), *values = values_at(&a->cache, block, head);
    const float *value = head_at(a->v, row, head);
    float key[head_dim];
    rotate_head(head_at(a->k, row, head), row_at(a->q.angles, row), a->q.half, head_dim, key);
    for (int64_t i = 0; i < head_dim; i++) store_as(dtype, keys, i * BLOCK_SIZE + offset, key[i]);
    for (int64_t i = 0; i < head_dim; i++) store_as(dtype, values, offset * head_dim + i, value[i]);
}

KERNEL(rope_kv_write, RopeKvWrite) {
    const int64_t kv_heads = a->cache.kv_heads;
    FOR_SHARE(i, rows * kv_heads) {
        const int64_t row = i / kv_heads, head = i % kv_heads;
        if (a->slots[row] < 0 || a->slots[row] >= a->cache.blocks * BLOCK_SIZE)
            fail(team, "rope_kv_write was given a slot outside the cache");
        else if (a->cache.dtype == FLOAT32) write_head(a, row, head, FLOAT32);
        else write_head(a, row, head, a->cache.dtype);
    }
    FOR_SHARE(row, rows) rotate_row(&a->q, row);
}
