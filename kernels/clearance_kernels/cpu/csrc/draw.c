// Picking a token from each row of logits, with no sort.
//
// One pass finds the largest logit of each block. Those rule out most blocks for top-k and min-p, and the thresholds
// are then found by bisection among the tokens that are left.
#include <float.h>

#include "fetch.h"
#include "weights.h"

#define NO_TOKEN -1
#define BLOCK 128   // tokens that share a maximum. Each array of scratch has this much slack at its end
#define STRETCH 512 // tokens that share a float32 sum, on the way to the drawn one
#define TASK 16384  // logits, at least, that a thread claims at once
#define LEAD 1024   // logits that are prefetched ahead

typedef struct {
    double temperature, min_p, top_k, top_p, noise;
} Draw;

typedef struct {
    Rows logits;
    int64_t vocab;
    const Draw *draws;
    float *scratch; // [threads, 4, room]
    int64_t threads, room;
    int32_t *tokens;
} DrawTokens;

// The tokens that are still in the running, in the order of their ids.
typedef struct {
    float *weights, *ids; // the ids are int32
    int64_t count;
    bool is_whole; // then `ids` is not filled in
} Kept;

#if defined(__AVX2__) && !defined(__AVX512F__)
static uint32_t set_lanes[256]; // for each mask, the numbers of its lanes, in four bits each

__attribute__((constructor)) static void list_set_lanes(void) {
    for (int mask = 1; mask < 256; mask++) set_lanes[mask] = set_lanes[mask & (mask - 1)] << 4 | __builtin_ctz(mask);
}
#endif

// Stores the lanes of `x` in which `test` lies in [low, high], side by side, and counts them. It may write a vector.
INLINE int compress(float *to, Floats x, Floats test, float low, float high) {
#if defined(__AVX512F__)
    const __mmask16 mask =
        _mm512_mask_cmp_ps_mask(_mm512_cmp_ps_mask(test, splat(low), _CMP_GE_OQ), test, splat(high), _CMP_LE_OQ);
    store(to, _mm512_mask_compress_ps(x, mask, x));
    return __builtin_popcount(mask);
#elif defined(__AVX2__)
    const int mask = _mm256_movemask_ps((Floats)((test >= low) & (test <= high)));
    store(to, _mm256_permutevar8x32_ps(x, (__m256i)(set_lanes[mask] >> (Bits)(4 * lane_numbers()))));
    return __builtin_popcount(mask);
#else
    const Ints mask = (test >= low) & (test <= high);
    int count = 0;
    UNROLL for (int i = 0; i < LANES; i++) to[count] = x[i], count -= mask[i];
    return count;
#endif
}

INLINE Floats load_or(const float *from, int64_t count, float filler) {
    if (__builtin_expect(count >= LANES, 1)) return load(from);
    return choose(lane_numbers() < (int32_t)count, load_some(from, count), splat(filler));
}

typedef union {
    float value;
    int32_t bits;
} Word;

INLINE int32_t bits_of(float x) { return (Word){.value = x}.bits; }
INLINE float from_bits(int32_t bits) { return (Word){.bits = bits}.value; }

// Returns the largest of all, or NaN if there is one.
static float find_maxima(const float *logits, int64_t vocab, float *maxima) {
    Ints unordered = {0};
    float peak = -INFINITY;
    for (int64_t start = 0; start < vocab; start += BLOCK) {
        const int64_t count = vocab - start;
        Floats largest = splat(-INFINITY);
        if (count >= BLOCK) {
            prefetch((const char *)(logits + start + LEAD), BLOCK * sizeof(float));
            UNROLL for (int i = 0; i < BLOCK; i += 2 * LANES) {
                const Floats x = load(logits + start + i), y = load(logits + start + i + LANES);
                largest = larger(largest, larger(x, y)), unordered |= (x != x) | (y != y);
            }
        } else {
            for (int i = 0; i < count; i += LANES) {
                const Floats x = load_or(logits + start + i, count - i, -INFINITY);
                largest = larger(largest, x), unordered |= x != x;
            }
        }
        const float top = *maxima++ = largest_lane(largest);
        peak = top > peak ? top : peak;
    }
    return largest_lane(choose(unordered, splat(1), splat(0))) ? NAN : peak;
}

// The first place of a value that is there.
INLINE int64_t find(const float *x, int64_t count, float value) {
    const Floats countdown = __builtin_convertvector(LANES - lane_numbers(), Floats);
    for (int64_t i = 0;; i += LANES) {
        const float from_end = largest_lane(choose(load_or(x + i, count - i, NAN) == value, countdown, splat(0)));
        if (from_end) return i + LANES - (int)from_end;
    }
}

INLINE double count_from(const float *weights, int64_t count, float least) {
    Ints counts = {0};
    for (int64_t i = 0; i < count; i += LANES) counts -= load_or(weights + i, count - i, -1) >= least;
    int64_t total = 0;
    UNROLL for (int i = 0; i < LANES; i++) total += counts[i];
    return total;
}

// Taking weights from the largest down to `low`, the one with which their number, or their sum, reaches `wanted`.
// Each round halves the range of the bits that are left, so there are at most 30 whatever the weights.
static float threshold(const float *weights, int64_t count, float low, double wanted, bool by_sum, float *spare) {
    float high = INFINITY;
    for (double above = 0;; weights = spare) {
        Floats least = splat(INFINITY), most = splat(0);
        int64_t left = 0;
        for (int64_t i = 0; i < count; i += LANES) {
            const Floats x = load_or(weights + i, count - i, -1);
            least = smaller(least, choose(x >= low, x, least)), most = larger(most, choose(x <= high, x, most));
            left += compress(spare + left, x, x, low, high);
        }
        count = left, low = -largest_lane(-least), high = largest_lane(most);
        if (low >= high) return low;
        // No weight is subnormal, and a process that reads such numbers as 0 would make no progress with one.
        const float middle = from_bits(max((bits_of(low) + bits_of(high) + 1) / 2, bits_of(FLT_MIN)));
        const double reached = above + (by_sum ? sum_from(spare, count, middle) : count_from(spare, count, middle));
        if (reached >= wanted) low = middle;
        else above = reached, high = from_bits(bits_of(middle) - 1);
    }
}

INLINE void append(Kept *kept, Floats weights, Floats ids, float floor) {
    compress(kept->ids + kept->count, ids, weights, floor, INFINITY);
    kept->count += compress(kept->weights + kept->count, weights, weights, floor, INFINITY);
}

INLINE Floats ids_from(int64_t first) { return (Floats)(lane_numbers() + (int32_t)first); }

// Weighs the tokens that reach `floor`. `tops` holds the weight of each block's largest logit.
static Kept collect(Kept kept, const float *logits, int64_t vocab, const float *tops, float peak, float temperature,
                    float floor) {
    const float doubtful = floor * (1 - 0x1p-18f); // rounding may give a smaller logit a slightly larger weight
    kept.is_whole = !floor, kept.count = floor ? 0 : vocab;
    for (int64_t start = 0; start < vocab; start += BLOCK) {
        const int64_t end = min(start + BLOCK, vocab);
        if (*tops++ <= doubtful) {
            if (kept.is_whole) memset(kept.weights + start, 0, BLOCK * sizeof(float));
            continue;
        }
        for (int64_t i = start; i < end; i += LANES) {
            const Floats weights = weigh(load_or(logits + i, end - i, -INFINITY), peak, temperature);
            if (kept.is_whole) store(kept.weights + i, weights);
            else append(&kept, weights, ids_from(i), floor);
        }
    }
    return kept;
}

static Kept narrow(Kept all, float floor) {
    if (!floor) return all;
    Kept kept = {all.weights, all.ids, 0, false};
    for (int64_t i = 0; i < all.count; i += LANES)
        append(&kept, load_some(all.weights + i, all.count - i), all.is_whole ? ids_from(i) : load(all.ids + i), floor);
    return kept;
}

// The index at which the cumulative weight passes `share` of the whole. `share` becomes that of the weight there.
static int64_t locate_among_few(const float *weights, int64_t count, double *share) {
    const double target = *share * sum_from(weights, count, 0);
    double before = 0, next;
    int64_t i = 0;
    for (; i + 32 < count && (next = before + sum_from(weights + i, 32, 0)) <= target; i += 32) before = next;
    for (; i + 1 < count && (next = before + weights[i]) <= target; i++) before = next;
    while (i && !weights[i]) i--; // rounding has carried it past the last weight
    *share = fmin((target - before) / weights[i], 1 - DBL_EPSILON / 2);
    return i;
}

static int64_t locate(const float *weights, int64_t count, double share, float *sums) {
    if (count <= STRETCH) return locate_among_few(weights, count, &share);
    for (int64_t i = 0; i < count; i += STRETCH) // grouped as by NumPy's `add.reduceat`
        sums[i / STRETCH] = weights[i] + pairwise_sum(weights + i + 1, min(STRETCH, count - i) - 1);
    const int64_t start = STRETCH * locate_among_few(sums, divide_up(count, STRETCH), &share);
    return start + locate_among_few(weights + start, min(STRETCH, count - start), &share);
}

static int32_t draw(const float *logits, int64_t vocab, Draw d, float *scratch, int64_t room) {
    float *tops = scratch, *spare = scratch + room;
    const int64_t blocks = divide_up(vocab, BLOCK);
    const float peak = find_maxima(logits, vocab, tops);
    if (!isfinite(peak)) return NO_TOKEN;
    if (!d.temperature) {
        const int64_t start = BLOCK * find(tops, blocks, peak);
        return start + find(logits + start, vocab - start, peak);
    }

    for (int64_t i = 0; i < blocks; i += LANES)
        store(tops + i, weigh(load_some(tops + i, blocks - i), peak, d.temperature));
    const bool has_top_k = 0 < d.top_k && d.top_k < vocab;
    float floor = d.min_p;
    // If k blocks reach a weight, so do k tokens.
    if (has_top_k && count_from(tops, blocks, floor) >= d.top_k)
        floor = threshold(tops, blocks, floor, d.top_k, false, spare);
    Kept kept = {scratch + 2 * room, scratch + 3 * room};
    kept = collect(kept, logits, vocab, tops, peak, d.temperature, floor);
    if (has_top_k && d.top_k < kept.count)
        kept = narrow(kept, threshold(kept.weights, kept.count, floor, d.top_k, false, spare));
    if (d.top_p < 1) {
        const double total = pairwise_sum(kept.weights, kept.count);
        // All the tokens below this bound weigh less than 1 - top_p together, so none of them is needed.
        const float bound = fmin((1 - d.top_p) * total / kept.count, 1);
        kept = narrow(kept, threshold(kept.weights, kept.count, bound, d.top_p * total, true, spare));
    }
    const int64_t place = locate(kept.weights, kept.count, d.noise, spare);
    return kept.is_whole ? place : bits_of(kept.ids[place]);
}

KERNEL(draw_tokens, DrawTokens) {
    if (team->index >= a->threads) return;
    float *scratch = a->scratch + team->index * 4 * a->room;
    const int64_t run = divide_up(TASK, a->vocab);
    for (int64_t first; (first = claim(team) * run) < rows;)
        for (int64_t row = first; row < min(first + run, rows); row++)
            a->tokens[row] = draw(row_at(a->logits, row), a->vocab, a->draws[row], scratch, a->room);
}
