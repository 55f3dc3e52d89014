// Transposing a square of vectors in registers.
#pragma once

#include "vector.h"

// Swaps the roles of vectors and lanes.
INLINE void transpose(Floats x[LANES]) {
    const Ints front = lane_numbers() / 2 + lane_numbers() % 2 * LANES;
    UNROLL for (int round = 1; round < LANES; round *= 2) {
        Floats mixed[LANES];
        UNROLL for (int i = 0; i < LANES; i++)
            mixed[i] = SHUFFLE(x[i / 2], x[i / 2 + LANES / 2], front + i % 2 * LANES / 2);
        memcpy(x, mixed, sizeof mixed);
    }
}
