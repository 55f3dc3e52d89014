// The repetition, presence and frequency penalties. Only the logits of tokens that were seen are touched.
#include "kernel.h"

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

INLINE int32_t occurrences(const int32_t *tokens, int64_t count, int32_t token) {
    int32_t times = 0;
    for (int64_t i = 0; i < count; i++) times += tokens[i] == token;
    return times;
}

INLINE float penalised(float x, const float *penalties, int32_t times) {
    const float scaled[] = {x * penalties[0], x / penalties[0]}; // a branch on the sign would be a coin toss
    return times ? scaled[x > 0] - (penalties[1] + penalties[2] * times) : scaled[x > 0];
}

static bool is_in_range(const Penalise *a, const int32_t *row) {
    for (int64_t i = 2; i < a->width; i++)
        if (row[i] >= a->vocab) return false;
    return row[0] >= 0 && row[0] < a->available && row[1] >= 0 && row[1] < a->requests;
}

KERNEL(penalise, Penalise) {
    const int64_t words = divide_up(a->vocab, 32), further_count = a->width - 2;
    FOR_SHARE(index, rows) {
        const int32_t *row = a->rows + index * a->width, *further = row + 2;
        if (!is_in_range(a, row)) {
            fail(team, "penalise was given a row, a request or a token that does not exist");
            return;
        }
        float *logits = row_at(a->logits, row[0]);
        const float *penalties = row_at(a->penalties, index);
        const uint32_t *seen = a->seen + row[1] * words;
        const int32_t *counts = a->counts + row[1] * a->vocab;
        const bool is_counted = penalties[1] || penalties[2];
        for (int64_t word = 0; word < words; word++) {
            while (word + 4 < words && !(seen[word] | seen[word + 1] | seen[word + 2] | seen[word + 3])) word += 4;
            for (uint32_t bits = seen[word]; bits; bits &= bits - 1) {
                const int32_t token = word * 32 + __builtin_ctz(bits);
                if (token >= a->vocab) break;
                const int32_t times = is_counted ? counts[token] + occurrences(further, further_count, token) : 0;
                logits[token] = penalised(logits[token], penalties, times);
            }
        }
        for (int64_t i = 0; i < further_count; i++) {
            const int32_t token = further[i];
            if (token < 0 || seen[token / 32] >> token % 32 & 1 || occurrences(further, i, token)) continue;
            logits[token] = penalised(logits[token], penalties, occurrences(further, further_count, token));
        }
    }
}
