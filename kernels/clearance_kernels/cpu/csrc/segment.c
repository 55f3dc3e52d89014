#include "segment.h"

_Static_assert(LANES <= BLOCK_SIZE, "a vector of keys must lie in one block");

#define SPAN (2 * LANES) // keys that are scored at once, and dimensions of the values that are summed at once

typedef float Scores[TILE_ROWS][SEGMENT];

INLINE const float *key_column(const Segment *segment, int64_t key) {
    return segment->keys[key / BLOCK_SIZE] + key % BLOCK_SIZE;
}

// One step of reading `blocks` into the CPU's cache: a span's worth, with the blocks taking turns.
INLINE void fetch(const float *const blocks[SEGMENT_BLOCKS], uint64_t step) {
    const int line_floats = CACHE_LINE / sizeof(float);
    UNROLL for (int i = 0; i < SPAN; i += line_floats) {
        const uint64_t line = (step * SPAN + i) / line_floats;
        touch(blocks[line % SEGMENT_BLOCKS] + line / SEGMENT_BLOCKS * line_floats);
    }
}

INLINE void score_span(const Segment *segment, const Query *queries, const int height, int64_t key, Scores scores) {
    const float *first = key_column(segment, key), *second = key_column(segment, key + LANES);
    const bool cold = segment->cold;
    const int64_t steps_before = key / SPAN * segment->head_dim;
    Floats sums[TILE_ROWS][2];
    UNROLL for (int row = 0; row < height; row++) sums[row][0] = sums[row][1] = splat(0);
    for (int64_t i = 0; i < segment->head_dim; i++) {
        if (cold) fetch(segment->values, steps_before + i);
        const Floats keys[2] = {load(first + i * BLOCK_SIZE), load(second + i * BLOCK_SIZE)};
        UNROLL for (int row = 0; row < height; row++) {
            const Floats query = splat(queries[row].vector[i]);
            sums[row][0] = multiply_add(query, keys[0], sums[row][0]);
            sums[row][1] = multiply_add(query, keys[1], sums[row][1]);
        }
    }
    UNROLL for (int row = 0; row < height; row++) {
        store(scores[row] + key, sums[row][0] * segment->scale);
        store(scores[row] + key + LANES, sums[row][1] * segment->scale);
    }
}

// Turns scores into weights. A hidden key weighs exactly 0, so it leaves every sum as it was.
static void weigh(const Query *query, Range scored, float *scores) {
    for (int64_t key = scored.start; key < min(query->visible.start, scored.end); key++) scores[key] = -INFINITY;
    for (int64_t key = max(query->visible.end, scored.start); key < scored.end; key++) scores[key] = -INFINITY;
    Floats largest = splat(-__FLT_MAX__), total = splat(0);
    for (int64_t key = scored.start; key < scored.end; key += LANES) largest = larger(load(scores + key), largest);
    const float shift = largest_lane(largest);
    for (int64_t key = scored.start; key < scored.end; key += LANES) {
        const Floats weights = exponential(load(scores + key) - shift);
        store(scores + key, weights);
        total += weights;
    }
    query->result->largest = shift;
    query->result->total = sum_of_lanes(total);
}

// The dimensions from `first` on: a whole span of them, or `count` if the head is narrower than one.
INLINE void sum_values(const Segment *segment, const Query *queries, const int height, Range keys, Scores weights,
                       int64_t first, const int64_t count) {
    const bool cold = segment->cold;
    const int64_t head_dim = segment->head_dim;
    Floats sums[TILE_ROWS][2];
    UNROLL for (int row = 0; row < height; row++) sums[row][0] = sums[row][1] = splat(0);
    for (int64_t key = keys.start; key < keys.end;) {
        const int64_t block = key / BLOCK_SIZE, end = min(keys.end, (block + 1) * BLOCK_SIZE);
        const float *value = segment->values[block] + key % BLOCK_SIZE * head_dim + first;
        for (; key < end; key++, value += head_dim) {
            if (cold && count >= SPAN) fetch(segment->next_keys, first / SPAN * SEGMENT + key);
            const Floats values[2] = {load_some(value, count), load_some(value + LANES, count - LANES)};
            UNROLL for (int row = 0; row < height; row++) {
                const Floats weight = splat(weights[row][key]);
                sums[row][0] = multiply_add(weight, values[0], sums[row][0]);
                sums[row][1] = multiply_add(weight, values[1], sums[row][1]);
            }
        }
    }
    UNROLL for (int row = 0; row < height; row++) {
        store_some(queries[row].result->sums + first, sums[row][0], count);
        store_some(queries[row].result->sums + first + LANES, sums[row][1], count - LANES);
    }
}

INLINE void attend_tile(const Segment *segment, const Query *queries, const int height, Range keys) {
    const Range scored = {keys.start / SPAN * SPAN, divide_up(keys.end, SPAN) * SPAN};
    const int64_t head_dim = segment->head_dim;
    _Alignas(CACHE_LINE) Scores scores;
    for (int64_t key = scored.start; key < scored.end; key += SPAN) score_span(segment, queries, height, key, scores);
    for (int row = 0; row < height; row++) weigh(&queries[row], scored, scores[row]);
    if (head_dim < SPAN) {
        for (int row = 0; row < height; row++) sum_values(segment, queries + row, 1, keys, scores + row, 0, head_dim);
        return;
    }
    for (int64_t first = 0; first < head_dim; first += SPAN) // a ragged last span overlaps the one before
        sum_values(segment, queries, height, keys, scores, min(first, head_dim - SPAN), SPAN);
}

void attend(const Segment *segment, const Query *queries, int height) {
    Range keys = {SEGMENT, 0};
    for (int row = 0; row < height; row++) {
        const Range visible = queries[row].visible;
        queries[row].result->total = 0;
        if (visible.start < visible.end) keys = (Range){min(keys.start, visible.start), max(keys.end, visible.end)};
    }
    if (keys.start >= keys.end) return;
#define CASE(n)                                 \
    case n:                                     \
        attend_tile(segment, queries, n, keys); \
        break;
    switch (height) { EACH_TILE_HEIGHT(CASE) }
#undef CASE
}

void merge(Partial *into, const Partial *next, int64_t head_dim) {
    if (next->total == 0) return;
    if (into->total == 0) {
        memcpy(into, next, sizeof(Partial) + head_dim * sizeof(float));
        return;
    }
    const bool grows = next->largest > into->largest;
    const float shrink = exponential(splat(-fabsf(next->largest - into->largest)))[0];
    const float old_scale = grows ? shrink : 1, new_scale = grows ? 1 : shrink;
    for (int64_t i = 0; i < head_dim; i += LANES) {
        const Floats old = load_some(into->sums + i, head_dim - i), new = load_some(next->sums + i, head_dim - i);
        store_some(into->sums + i, old * old_scale + new * new_scale, head_dim - i);
    }
    into->total = into->total * old_scale + next->total * new_scale;
    if (grows) into->largest = next->largest;
}
