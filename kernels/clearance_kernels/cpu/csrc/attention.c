// Causal attention over the paged cache: finding the work, and spreading it over the team.
#include "segment.h"

#define TASK_QUERIES (8 * TILE_ROWS) // queries that share one read of the cache

typedef struct {
    Heads q;
    int64_t heads;
    Cache cache;
    const int32_t *query_starts, *positions, *block_tables;
    int64_t requests, table_stride, table_width;
    double scale;
    int64_t window, chunk;
    float *partials; // [segments of a full table, split_rows, heads] of Partial: short contexts touch few pages
    int64_t split_rows;
    Heads out;
} Attention;

// Some of one request's queries that share a key head. Query i is row i / group, and head i % group of the group.
typedef struct {
    int64_t request, kv_head;
    Range queries;
} Task;

INLINE int64_t group_size(const Attention *a) { return a->heads / a->cache.kv_heads; }
INLINE int64_t partial_floats(const Attention *a) { return sizeof(Partial) / sizeof(float) + a->cache.head_dim; }

static Partial *stored_partial(const Attention *a, int64_t row, int64_t head, int64_t segment) {
    return (Partial *)(a->partials + ((segment * a->split_rows + row) * a->heads + head) * partial_floats(a));
}

static Range visible_keys(const Attention *a, int64_t row) {
    const int64_t position = a->positions[row];
    Range keys = {0, position + 1};
    if (a->window) keys.start = max(keys.start, position + 1 - a->window);
    if (a->chunk) keys.start = max(keys.start, position - position % a->chunk);
    return keys;
}

static Range task_keys(const Attention *a, const Task *task) {
    const int64_t first_row = task->queries.start / group_size(a), last_row = (task->queries.end - 1) / group_size(a);
    return (Range){visible_keys(a, first_row).start, visible_keys(a, last_row).end};
}

INLINE Range segments_of(Range keys) { return (Range){keys.start / SEGMENT, divide_up(keys.end, SEGMENT)}; }

// Steps through all tasks, from `(Task){.request = -1}`. A request's last queries cost most, so they come first.
static bool next_task(const Attention *a, Task *task) {
    const int64_t group = group_size(a);
    if (task->request >= 0) {
        if (++task->kv_head < a->cache.kv_heads) return true;
        task->queries.end = task->queries.start;
    }
    while (task->request < 0 || task->queries.end == a->query_starts[task->request] * group) {
        if (++task->request == a->requests) return false;
        task->queries.end = a->query_starts[task->request + 1] * group;
    }
    task->kv_head = 0;
    task->queries.start = max(a->query_starts[task->request] * group, task->queries.end - TASK_QUERIES);
    return true;
}

// Entries of the block table outside `keys` are never followed: the nearest block inside stands in for them.
static const char *block_keys(const Attention *a, const Task *task, Range keys, int64_t index) {
    index = min(max(index, keys.start / BLOCK_SIZE), (keys.end - 1) / BLOCK_SIZE);
    return keys_at(&a->cache, a->block_tables[task->request * a->table_stride + index], task->kv_head);
}

static void find_blocks(const Attention *a, const Task *task, int64_t index, Segment *segment) {
    const Range keys = task_keys(a, task);
    for (int64_t i = 0; i < SEGMENT_BLOCKS; i++) {
        const char *block = block_keys(a, task, keys, index * SEGMENT_BLOCKS + i);
        segment->keys[i] = (const float *)block;
        segment->values[i] = (const float *)(block + a->cache.values_offset);
        segment->next_keys[i] = (const float *)block_keys(a, task, keys, (index + 1) * SEGMENT_BLOCKS + i);
    }
    if (index == keys.start / SEGMENT && segment->cold) // no earlier segment has fetched these keys
        for (int64_t at = 0; at < BLOCK_SIZE * a->cache.head_dim; at += CACHE_LINE / sizeof(float))
            UNROLL for (int i = 0; i < SEGMENT_BLOCKS; i++) touch(segment->keys[i] + at);
}

// Points `blocks`, which hold 16-bit values, at float32 copies of them.
INLINE void widen(int64_t dtype, const float *blocks[SEGMENT_BLOCKS], int64_t size, float *copies) {
    for (int64_t at = 0; at < size; at += BLOCK_SIZE)
        for (int i = 0; i < SEGMENT_BLOCKS; i++)
            UNROLL for (int lane = 0; lane < BLOCK_SIZE; lane += LANES)
                store(copies + i * size + at + lane, load_as(dtype, (const uint16_t *)blocks[i] + at + lane));
    for (int i = 0; i < SEGMENT_BLOCKS; i++) blocks[i] = copies + i * size;
}

// Leaves each query's result for this segment in `queries[i].result`.
static void attend_segment(const Attention *a, const Task *task, int64_t index, Query *queries) {
    const int64_t dtype = a->cache.dtype, block_size = BLOCK_SIZE * a->cache.head_dim;
    _Alignas(CACHE_LINE) float copies[2][dtype == FLOAT32 ? 1 : SEGMENT_BLOCKS * block_size];
    Segment segment = {.head_dim = a->cache.head_dim, .scale = a->scale, .cold = dtype == FLOAT32};
    find_blocks(a, task, index, &segment);
    if (dtype != FLOAT32) {
        widen(dtype == BFLOAT16 ? BFLOAT16 : FLOAT16, segment.keys, block_size, copies[0]);
        widen(dtype == BFLOAT16 ? BFLOAT16 : FLOAT16, segment.values, block_size, copies[1]);
    }
    const int64_t count = task->queries.end - task->queries.start, group = group_size(a), first_key = index * SEGMENT;
    for (int64_t i = 0; i < count; i++) {
        const int64_t row = (task->queries.start + i) / group, member = (task->queries.start + i) % group;
        const Range visible = visible_keys(a, row);
        queries[i].vector = head_at(a->q, row, task->kv_head * group + member);
        queries[i].visible = (Range){max(visible.start - first_key, 0), min(visible.end - first_key, SEGMENT)};
    }
    const int64_t tiles = divide_up(count, TILE_ROWS);
    for (int64_t tile = 0; tile < tiles; tile++) {
        const Range own = part(count, tile, tiles);
        attend(&segment, queries + own.start, own.end - own.start);
        segment.cold = false;
    }
}

static void finish(const Partial *partial, int64_t head_dim, float *out) {
    const float scale = 1 / partial->total;
    for (int64_t i = 0; i < head_dim; i += LANES)
        store_some(out + i, load_some(partial->sums + i, head_dim - i) * scale, head_dim - i);
}

static void run_whole_task(const Attention *a, const Task *task) {
    const int64_t count = task->queries.end - task->queries.start, group = group_size(a);
    float merged[count][partial_floats(a)], latest[count][partial_floats(a)];
    Query queries[TASK_QUERIES];
    for (int64_t i = 0; i < count; i++) {
        ((Partial *)merged[i])->total = 0;
        queries[i].result = (Partial *)latest[i];
    }
    const Range segments = segments_of(task_keys(a, task));
    for (int64_t segment = segments.start; segment < segments.end; segment++) {
        attend_segment(a, task, segment, queries);
        for (int64_t i = 0; i < count; i++) merge((Partial *)merged[i], queries[i].result, a->cache.head_dim);
    }
    for (int64_t i = 0; i < count; i++) {
        const int64_t row = (task->queries.start + i) / group, member = (task->queries.start + i) % group;
        finish((Partial *)merged[i], a->cache.head_dim, head_at(a->out, row, task->kv_head * group + member));
    }
}

static void run_by_task(const Attention *a, const Team *team) {
    Task task = {.request = -1};
    for (int64_t i = 0, mine = claim(team); next_task(a, &task); i++) {
        if (i != mine) continue;
        run_whole_task(a, &task);
        mine = claim(team);
    }
}

static void store_segment(const Attention *a, const Task *task, int64_t segment) {
    const int64_t group = group_size(a);
    Query queries[TASK_QUERIES];
    for (int64_t i = task->queries.start; i < task->queries.end; i++) {
        const int64_t row = i / group, head = task->kv_head * group + i % group;
        queries[i - task->queries.start].result = stored_partial(a, row, head, segment);
    }
    attend_segment(a, task, segment, queries);
}

// A few rows make too few tasks to keep the threads even, so each thread takes an equal run of all their segments.
static void run_by_segment(const Attention *a, int64_t rows, const Team *team) {
    int64_t total = 0, seen = 0;
    for (Task task = {.request = -1}; next_task(a, &task);) {
        const Range segments = segments_of(task_keys(a, &task));
        total += segments.end - segments.start;
    }
    const Range mine = share(team, total);
    for (Task task = {.request = -1}; next_task(a, &task);) {
        const Range segments = segments_of(task_keys(a, &task));
        for (int64_t segment = segments.start; segment < segments.end; segment++, seen++)
            if (mine.start <= seen && seen < mine.end) store_segment(a, &task, segment);
    }
    barrier(team);
    FOR_SHARE(i, rows * a->heads) {
        const int64_t row = i / a->heads, head = i % a->heads;
        const Range segments = segments_of(visible_keys(a, row));
        Partial *merged = stored_partial(a, row, head, segments.start);
        for (int64_t segment = segments.start + 1; segment < segments.end; segment++)
            merge(merged, stored_partial(a, row, head, segment), a->cache.head_dim);
        finish(merged, a->cache.head_dim, head_at(a->out, row, head));
    }
}

// Why following the metadata would leave the buffers, or NULL.
static const char *fault_in(const Attention *a, int64_t rows) {
    if (a->query_starts[0] != 0) return "paged_attention was given query starts that do not begin at 0";
    for (int64_t request = 0; request < a->requests; request++) {
        const int64_t start = a->query_starts[request], end = a->query_starts[request + 1];
        if (start > end || end > rows) return "paged_attention was given a request outside its rows";
        if (start == end) continue;
        for (int64_t row = start + 1; row < end; row++)
            if (a->positions[row] != a->positions[row - 1] + 1) return "paged_attention was given positions with a gap";
        if (a->positions[start] < 0 || a->positions[end - 1] >= a->table_width * BLOCK_SIZE)
            return "paged_attention was given a position outside its block table";
        const int32_t *table = a->block_tables + request * a->table_stride;
        for (int64_t i = visible_keys(a, start).start / BLOCK_SIZE; i <= a->positions[end - 1] / BLOCK_SIZE; i++)
            if (table[i] < 0 || table[i] >= a->cache.blocks)
                return "paged_attention was given a block outside the cache";
    }
    return NULL;
}

KERNEL(paged_attention, Attention) {
    const char *fault = fault_in(a, rows);
    if (fault) {
        fail(team, fault);
        return;
    }
    const int64_t used = a->query_starts[a->requests];
    FOR_SHARE(i, rows - used) memset(head_at(a->out, used + i, 0), 0, a->out.stride * sizeof(float));
    if (team->size > 1 && used <= a->split_rows) run_by_segment(a, used, team);
    else run_by_task(a, team);
}
