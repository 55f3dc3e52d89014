// Low-rank updates; ops/lora.py describes the layout. A slot's rows are taken in tiles, so that they share each read of
// its weights. Shrinking multiplies by A, and expanding by B. A sum's order depends on neither the tile nor the thread.
#include "dtype.h"
#include "fetch.h"

#define BLOCK 64                      // as in ops/lora.py
#define HEIGHT 4                      // rows of a tile
#define SPAN (TILE_ROWS == 8 ? 4 : 2) // vectors of sums for each of them
#define AHEAD 4096                    // bytes between a weight's prefetch and its use

typedef struct {
    const char *down, *up;
    const int32_t *ranks;
    const float *scales;
    const int32_t (*blocks)[3];
    int64_t slots, parts, max_rank, in_features, depth, block_count, dtype;
    const int32_t *order, *starts;
    Rows narrow; // scratch, in the order of `order`
    Rows y;
} Update;

typedef struct {
    int64_t slot; // from 0
    Range places; // in `order`
    Range units;  // of work on these rows
} Tile;

INLINE Range places_of(const Update *u, int64_t slot) { return (Range){u->starts[slot + 1], u->starts[slot + 2]}; }
INLINE int64_t tiles_of(const Update *u, int64_t slot) {
    return divide_up(places_of(u, slot).end - places_of(u, slot).start, HEIGHT);
}
INLINE int64_t rank_of(const Update *u, int64_t slot, int64_t part) { return u->ranks[slot * u->parts + part]; }

// A unit of shrinking is SPAN rows of an A.
static int64_t shrink_units(const Update *u, int64_t slot) {
    int64_t units = 0;
    for (int64_t part = 0; part < u->parts; part++) units += divide_up(rank_of(u, slot, part), SPAN);
    return units;
}

// A unit of expanding is a block.
static int64_t expand_units(const Update *u, int64_t slot) { return shrink_units(u, slot) ? u->block_count : 0; }

typedef int64_t Units(const Update *u, int64_t slot);

INLINE int64_t count_work(const Update *u, Units units) {
    int64_t count = 0;
    for (int64_t slot = 0; slot < u->slots; slot++) count += tiles_of(u, slot) * units(u, slot);
    return count;
}

// Work is counted by slot, then by tile, then by unit. This takes the first tile's units off `work`, and moves `*slot`,
// from whose beginning `work` counts, on to that tile's.
INLINE Tile take_tile(const Update *u, Units units, int64_t *slot, Range *work) {
    for (int64_t whole; work->start >= (whole = tiles_of(u, *slot) * units(u, *slot)); ++*slot)
        work->start -= whole, work->end -= whole;
    const Range all = places_of(u, *slot);
    const int64_t each = units(u, *slot), first = work->start % each;
    const Range own = part(all.end - all.start, work->start / each, tiles_of(u, *slot));
    const int64_t count = min(each - first, work->end - work->start);
    work->start += count;
    return (Tile){*slot, {all.start + own.start, all.start + own.end}, {first, first + count}};
}

// Calls `function(arguments..., dtype, height)` with those two as constants.
#define FOR_HEIGHT(height, function, ...)          \
    switch (height) {                              \
    case 1: function(__VA_ARGS__, 1); break;       \
    case 2: function(__VA_ARGS__, 2); break;       \
    case 3: function(__VA_ARGS__, 3); break;       \
    default: function(__VA_ARGS__, HEIGHT); break; \
    }
#define SPECIALISED(dtype, height, function, ...)                                     \
    if (dtype == BFLOAT16) FOR_HEIGHT(height, function, __VA_ARGS__, BFLOAT16)        \
    else if (dtype == FLOAT16) FOR_HEIGHT(height, function, __VA_ARGS__, FLOAT16)     \
    else FOR_HEIGHT(height, function, __VA_ARGS__, FLOAT32)

INLINE void shrink_unit(const Update *u, Rows x, Tile tile, int64_t first, int64_t count, const int64_t dtype,
                        const int height) {
    const int64_t size = size_of(dtype), row_bytes = u->depth * size, in_features = u->in_features;
    const char *start = u->down + (tile.slot * u->parts * u->max_rank + first) * row_bytes, *weights[SPAN];
    const char *upcoming = start + SPAN * row_bytes;
    const float *inputs[HEIGHT];
    Floats sums[HEIGHT][SPAN];
    UNROLL for (int i = 0; i < SPAN; i++) weights[i] = start + min(i, count - 1) * row_bytes;
    UNROLL for (int row = 0; row < height; row++) {
        inputs[row] = row_at(x, u->order[tile.places.start + row]);
        UNROLL for (int i = 0; i < SPAN; i++) sums[row][i] = splat(0);
    }
#define STEP(lanes)                                                                                      \
    {                                                                                                    \
        Floats loaded[SPAN];                                                                             \
        UNROLL for (int i = 0; i < SPAN; i++) loaded[i] = load_as(dtype, weights[i] + k * size);         \
        UNROLL for (int row = 0; row < height; row++) {                                                  \
            const Floats input = load_some(inputs[row] + k, lanes);                                      \
            UNROLL for (int i = 0; i < SPAN; i++) sums[row][i] = multiply_add(input, loaded[i], sums[row][i]); \
        }                                                                                                \
    }
    int64_t k = 0;
    for (; k + LANES <= in_features; k += LANES) {
        prefetch(upcoming + k * SPAN * size, LANES * SPAN * size);
        STEP(LANES)
    }
    if (k < in_features) STEP(in_features - k)
#undef STEP
    UNROLL for (int row = 0; row < height; row++)
        UNROLL for (int i = 0; i < SPAN; i++)
            if (i < count) row_at(u->narrow, tile.places.start + row)[first + i] = sum_of_lanes(sums[row][i]);
}

static void shrink(const Update *u, Rows x, Tile tile) {
    for (int64_t part = 0, unit = 0; part < u->parts; part++)
        for (int64_t rank = rank_of(u, tile.slot, part), i = 0; i < rank; i += SPAN, unit++)
            if (unit >= tile.units.start && unit < tile.units.end) {
                const int64_t height = tile.places.end - tile.places.start, first = part * u->max_rank + i;
                SPECIALISED(u->dtype, height, shrink_unit, u, x, tile, first, min(rank - i, SPAN))
            }
}

INLINE void expand_tile(const Update *u, Tile tile, const int64_t dtype, const int height) {
    const int64_t size = size_of(dtype);
    const Rows narrow = {row_at(u->narrow, tile.places.start), u->narrow.stride};
    float *outputs[HEIGHT];
    UNROLL for (int row = 0; row < height; row++) outputs[row] = row_at(u->y, u->order[tile.places.start + row]);
    for (int64_t block = tile.units.start; block < tile.units.end; block++) {
        const int64_t part = u->blocks[block][0], column = u->blocks[block][1], width = u->blocks[block][2];
        const int64_t rank = rank_of(u, tile.slot, part), block_bytes = u->max_rank * BLOCK * size;
        if (!rank) continue;
        const int64_t ahead = divide_up(AHEAD, rank * BLOCK * size) * block_bytes;
        const Floats scale = splat(u->scales[tile.slot * u->parts + part]);
        for (int64_t left = 0; left < width; left += SPAN * LANES) {
            const char *weights = u->up + (tile.slot * u->block_count + block) * block_bytes + left * size;
            Floats sums[HEIGHT][SPAN];
            UNROLL for (int row = 0; row < height; row++) UNROLL for (int i = 0; i < SPAN; i++) sums[row][i] = splat(0);
            for (int64_t k = 0; k < rank; k++, weights += BLOCK * size) {
                Floats loaded[SPAN];
                prefetch(weights + ahead, SPAN * LANES * size);
                UNROLL for (int i = 0; i < SPAN; i++) loaded[i] = load_as(dtype, weights + i * LANES * size);
                UNROLL for (int row = 0; row < height; row++) {
                    const Floats input = splat(row_at(narrow, row)[part * u->max_rank + k]);
                    UNROLL for (int i = 0; i < SPAN; i++) sums[row][i] = multiply_add(input, loaded[i], sums[row][i]);
                }
            }
            UNROLL for (int row = 0; row < height; row++)
                UNROLL for (int i = 0; i < SPAN; i++) {
                    float *y = outputs[row] + column + left + i * LANES;
                    const int64_t count = width - left - i * LANES;
                    store_some(y, multiply_add(sums[row][i], scale, load_some(y, count)), count);
                }
        }
    }
}

static void expand(const Update *u, const Team *team) {
    Range work = share(team, count_work(u, expand_units));
    for (int64_t slot = 0; work.start < work.end;) {
        const Tile tile = take_tile(u, expand_units, &slot, &work);
        SPECIALISED(u->dtype, tile.places.end - tile.places.start, expand_tile, u, tile)
    }
}

typedef struct {
    Rows x;
    Update update;
} AddLora;

KERNEL(add_lora, AddLora) {
    const Update *u = &a->update;
    const int64_t count = count_work(u, shrink_units);
    if (!count) return; // every thread finds the same, so a layer that no adapter touches spares the barrier
    Range work = share(team, count);
    for (int64_t slot = 0; work.start < work.end;) shrink(u, a->x, take_tile(u, shrink_units, &slot, &work));
    barrier(team);
    expand(u, team);
}

typedef struct {
    const int32_t *ids;
    int64_t first_id;
    Update update;
} AddLoraEmbedding;

INLINE float weight_at(int64_t dtype, const char *weights, int64_t index) {
    return load_as(dtype, weights + (index - index % LANES) * size_of(dtype))[index % LANES];
}

KERNEL(add_lora_embedding, AddLoraEmbedding) {
    const Update *u = &a->update;
    if (!count_work(u, shrink_units)) return;
    for (int64_t slot = 0; slot < u->slots; slot++) {
        const Range places = places_of(u, slot);
        FOR_SHARE(i, places.end - places.start) {
            const int64_t place = places.start + i, column = a->ids[u->order[place]] - a->first_id;
            const bool held = column >= 0 && column < u->in_features;
            for (int64_t k = 0; k < rank_of(u, slot, 0); k++) {
                const int64_t index = (slot * u->max_rank + k) * u->depth + column;
                row_at(u->narrow, place)[k] = held ? weight_at(u->dtype, u->down, index) : 0;
            }
        }
    }
    barrier(team);
    expand(u, team);
}
