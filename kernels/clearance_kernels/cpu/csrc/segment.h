// Attention of a tile of queries to one segment of a request's keys.
//
// Segments begin at multiples of SEGMENT, each one's softmax starts afresh, and their results are merged in order.
// So a token gets the same bits in a prefill chunk as when it is decoded, and when threads split its context.
#pragma once

#include "cache.h"

#define SEGMENT 128 // as in ops/attention.py
#define SEGMENT_BLOCKS (SEGMENT / BLOCK_SIZE)

// A segment's blocks in float32.
typedef struct {
    const float *keys[SEGMENT_BLOCKS], *values[SEGMENT_BLOCKS];
    int64_t head_dim;
    float scale;
    bool cold; // not yet in the CPU's cache: the values are fetched while the keys are used, and then `next_keys`
    const float *next_keys[SEGMENT_BLOCKS];
} Segment;

// A softmax over some of the keys, not yet divided by its total.
typedef struct {
    float largest; // score
    float total;   // of exp(score - largest)
    float sums[];  // [head_dim]: the values, weighted likewise
} Partial;

typedef struct {
    const float *vector;
    Range visible; // counted from the segment's start; may be empty
    Partial *result;
} Query;

// Memory is half as fast again when all of a segment's blocks are read side by side. It takes real loads: a CPU drops
// prefetch hints when it is busy.
INLINE void touch(const void *address) { (void)*(const volatile char *)address; }

// For up to TILE_ROWS queries. One that sees no key gets a total of 0.
void attend(const Segment *segment, const Query *queries, int height);

// `into` starts with a total of 0.
void merge(Partial *into, const Partial *next, int64_t head_dim);
