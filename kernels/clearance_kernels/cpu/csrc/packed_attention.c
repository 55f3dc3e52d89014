// Attention within each of several packed items. Keys and values are first laid out as the paged cache's are.
#include "segment.h"
#include "transpose.h"

#define TASK_ROWS (16 * TILE_ROWS) // queries that share one read of an item's keys
#define SHORT_FLOATS (16 << 10)    // of keys, on a thread's stack

typedef struct {
    Heads q, k, v;
    const int32_t *starts;
    int64_t items;
    double scale;
    Cache scratch; // rows / BLOCK_SIZE + items blocks, so that each item can begin one
    Heads out;
} Packed;

INLINE int64_t length_of(const Packed *a, int64_t item) { return a->starts[item + 1] - a->starts[item]; }

// A short item is one task for each head, which lays its keys out on its own stack, where they stay in cache.
INLINE bool is_short(const Packed *a, int64_t item) {
    return length_of(a, item) <= TASK_ROWS && length_of(a, item) * a->scratch.head_dim <= SHORT_FLOATS;
}

// One head's blocks of an item.
typedef struct {
    Cache cache;
    int64_t first_block, head;
} Blocks;

INLINE Blocks shared_blocks(const Packed *a, int64_t item, int64_t head) {
    return (Blocks){a->scratch, a->starts[item] / BLOCK_SIZE + item, head};
}

static void lay_out(const Packed *a, int64_t item, int64_t head, int64_t block, Blocks to) {
    const int64_t head_dim = a->scratch.head_dim, first = a->starts[item] + block * BLOCK_SIZE;
    const int64_t last = a->starts[item + 1] - 1; // it fills up the last block, where nothing attends to it
    float *keys = (float *)keys_at(&to.cache, to.first_block + block, to.head);
    float *values = (float *)values_at(&to.cache, to.first_block + block, to.head);
    for (int64_t d = 0; d < head_dim; d += LANES)
        for (int64_t offset = 0; offset < BLOCK_SIZE; offset += LANES) {
            Floats square[LANES];
            UNROLL for (int i = 0; i < LANES; i++) {
                const int64_t row = min(first + offset + i, last);
                square[i] = load_some(head_at(a->k, row, head) + d, head_dim - d);
                const Floats value = load_some(head_at(a->v, row, head) + d, head_dim - d);
                store_some(values + (offset + i) * head_dim + d, value, head_dim - d);
            }
            transpose(square);
            UNROLL for (int i = 0; i < LANES; i++)
                if (d + i < head_dim) store(keys + (d + i) * BLOCK_SIZE + offset, square[i]);
        }
}

static Segment segment_at(const Packed *a, int64_t item, Blocks blocks, int64_t first_key, Fetcher *fetcher) {
    const int64_t last = (length_of(a, item) - 1) / BLOCK_SIZE;
    Segment segment = {.head_dim = a->scratch.head_dim, .dtype = FLOAT32, .scale = a->scale, .fetcher = fetcher};
    for (int64_t i = 0; i < SEGMENT_BLOCKS; i++) {
        const int64_t block = blocks.first_block + min(first_key / BLOCK_SIZE + i, last);
        segment.keys[i] = keys_at(&blocks.cache, block, blocks.head);
        segment.values[i] = values_at(&blocks.cache, block, blocks.head);
    }
    return segment;
}

static void attend_rows(const Packed *a, int64_t item, int64_t head, Blocks blocks, int64_t first_row, int64_t count) {
    const int64_t head_dim = a->scratch.head_dim, floats = partial_floats(head_dim);
    _Alignas(CACHE_LINE) float merged[count][floats], latest[TILE_ROWS][floats];
    Fetcher idle = {0}; // `lay_out` has just written the blocks
    for (int64_t key = 0; key < length_of(a, item); key += SEGMENT) {
        const Segment segment = segment_at(a, item, blocks, key, &idle);
        const Range visible = {0, min(length_of(a, item) - key, SEGMENT)};
        for (int64_t tile = 0; tile < count; tile += TILE_ROWS) {
            const int height = min(count - tile, TILE_ROWS);
            Query queries[TILE_ROWS];
            for (int i = 0; i < height; i++) {
                Partial *result = (Partial *)(key ? latest[i] : merged[tile + i]);
                queries[i] = (Query){head_at(a->q, first_row + tile + i, head), visible, result};
            }
            attend(&segment, queries, height);
            for (int i = 0; key && i < height; i++) merge((Partial *)merged[tile + i], queries[i].result, head_dim);
        }
    }
    for (int64_t i = 0; i < count; i++) {
        const Partial *whole = (const Partial *)merged[i];
        float *out = head_at(a->out, first_row + i, head);
        for (int64_t d = 0; d < head_dim; d += LANES)
            store_some(out + d, load_some(whole->sums + d, head_dim - d) / whole->total, head_dim - d);
    }
}

static void attend_short(const Packed *a, int64_t item, int64_t head) {
    const int64_t count = divide_up(length_of(a, item), BLOCK_SIZE);
    _Alignas(CACHE_LINE) float own[count * 2 * BLOCK_SIZE * a->scratch.head_dim];
    Blocks blocks = {a->scratch, 0, 0};
    blocks.cache.data = (char *)own, blocks.cache.block_stride = blocks.cache.head_stride; // of one head
    for (int64_t block = 0; block < count; block++) lay_out(a, item, head, block, blocks);
    attend_rows(a, item, head, blocks, a->starts[item], length_of(a, item));
}

KERNEL(packed_attention, Packed) {
    const int64_t heads = a->scratch.kv_heads, used = a->starts[a->items];
    for (int64_t item = 0; item < a->items; item++) {
        if (a->starts[item] >= 0 && length_of(a, item) >= 0 && used <= rows) continue;
        fail(team, "packed_attention was given an item outside its rows");
        return;
    }
    FOR_SHARE(i, rows - used) memset(head_at(a->out, used + i, 0), 0, a->out.stride * sizeof(float));
    for (int64_t item = 0; item < a->items; item++) {
        if (is_short(a, item)) continue;
        FOR_SHARE(i, divide_up(length_of(a, item), BLOCK_SIZE) * heads)
            lay_out(a, item, i % heads, i / heads, shared_blocks(a, item, i % heads));
    }
    barrier(team);

    int64_t task = 0, mine = claim(team);
    for (int64_t item = 0; item < a->items; item++)
        for (int64_t head = 0; head < heads; head++)
            for (int64_t row = a->starts[item]; row < a->starts[item + 1]; row += TASK_ROWS) {
                if (task++ != mine) continue;
                const int64_t count = min(TASK_ROWS, a->starts[item + 1] - row);
                if (is_short(a, item)) attend_short(a, item, head);
                else attend_rows(a, item, head, shared_blocks(a, item, head), row, count);
                mine = claim(team);
            }
}
