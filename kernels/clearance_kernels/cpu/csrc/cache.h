// A layer's paged cache: [blocks, kv_heads, 2, BLOCK_SIZE * head_dim].
//
// A block's keys are [head_dim, BLOCK_SIZE], so that one vector holds a dimension of many tokens and no score needs a
// sum across lanes. Its values are [BLOCK_SIZE, head_dim].
#pragma once

#include "dtype.h"

#define BLOCK_SIZE 16

// As `cache_arguments` passes it. The strides are in bytes.
typedef struct {
    char *data;
    int64_t block_stride, head_stride, values_offset;
    int64_t blocks, kv_heads, head_dim, dtype;
} Cache;

INLINE char *keys_at(const Cache *cache, int64_t block, int64_t head) {
    return cache->data + block * cache->block_stride + head * cache->head_stride;
}

INLINE char *values_at(const Cache *cache, int64_t block, int64_t head) {
    return keys_at(cache, block, head) + cache->values_offset;
}
