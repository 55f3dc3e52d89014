// The repetition, presence and frequency penalties: at most one pass over a row, however many tokens it has seen.
#include "vector.h"

#define BLOCK 128 // tokens that are passed over together if none of them was seen

typedef struct {
    Rows logits;
    int64_t available, vocab;
    const uint32_t *seen;
    const int32_t *counts;
    int64_t requests;
    const int32_t *rows;
    int64_t width; // of `rows`
    Rows penalties;
} Penalise;

static bool is_in_range(const Penalise *a, const int32_t *row) {
    for (int64_t i = 2; i < a->width; i++)
        if (row[i] >= a->vocab) return false;
    return row[0] >= 0 && row[0] < a->available && row[1] >= 0 && row[1] < a->requests;
}

INLINE bool is_touched(const Penalise *a, const int32_t *row, const uint32_t *seen, int64_t start, int64_t end) {
    uint32_t any = 0;
    for (int64_t i = start; i < end; i += 32) any |= seen[i / 32];
    for (int64_t i = 2; i < a->width; i++) any |= row[i] >= start && row[i] < end;
    return any;
}

static void penalise_row(const Penalise *a, const int32_t *row, const float *penalties) {
    const int64_t vocab = a->vocab, width = a->width;
    const float repetition = penalties[0], presence = penalties[1], frequency = penalties[2];
    const uint32_t *seen = a->seen + row[1] * divide_up(vocab, 32);
    const int32_t *counts = presence || frequency ? a->counts + row[1] * vocab : NULL;
    float *logits = row_at(a->logits, row[0]);
    for (int64_t start = 0; start < vocab; start += BLOCK) {
        const int64_t end = min(start + BLOCK, vocab);
        if (!is_touched(a, row, seen, start, end)) continue;
        for (int64_t i = start; i < end; i += LANES) {
            const Ints is_seen = ((int32_t)(seen[i / 32] >> i % 32) & 1 << lane_numbers()) != 0;
            Ints times = counts ? (Ints)load_some((const float *)counts + i, end - i) & is_seen : (Ints){0};
            for (int64_t column = 2; column < width; column++) times -= lane_numbers() == row[column] - (int32_t)i;
            Floats x = load_some(logits + i, end - i);
            x = choose(is_seen | (times > 0), choose(x > 0, x / repetition, x * repetition), x);
            if (counts) x = choose(times > 0, x - (presence + frequency * __builtin_convertvector(times, Floats)), x);
            store_some(logits + i, x, end - i);
        }
    }
}

KERNEL(penalise, Penalise) {
    FOR_SHARE(index, rows) {
        const int32_t *row = a->rows + index * a->width;
        if (is_in_range(a, row)) penalise_row(a, row, row_at(a->penalties, index));
        else fail(team, "penalise was given a row, a request or a token that does not exist");
    }
}
