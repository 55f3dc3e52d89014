// Choosing each token's experts, and sorting the choices by expert.
#include "vector.h"

typedef struct {
    Rows logits;
    const float *bias; // or NULL
    int64_t experts, top_k, softmax, normalise;
    double scale;
    int64_t groups, top_groups;
    Rows scratch; // a row holds the scores, the ranks, then the groups' ranks
    int32_t *chosen;
    float *weights;
} Route;

// NaN is kept to mark what has been taken.
INLINE float comparable(float rank) { return isnan(rank) ? -INFINITY : rank; }

// Marks and returns the best that is left. Of equals the earlier wins.
static int64_t take_best(float *ranks, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (isnan(ranks[best]) || ranks[i] > ranks[best]) best = i;
    ranks[best] = NAN;
    return best;
}

static void score(const float *logits, int64_t count, bool softmax, float *scores) {
    if (!softmax) {
        for (int64_t i = 0; i < count; i++) scores[i] = 1 / (1 + expf(-logits[i]));
        return;
    }
    float largest = -INFINITY, total = 0;
    for (int64_t i = 0; i < count; i++) largest = logits[i] > largest ? logits[i] : largest;
    for (int64_t i = 0; i < count; i++) total += scores[i] = expf(logits[i] - largest);
    for (int64_t i = 0; i < count; i++) scores[i] /= total;
}

static float best_two(const float *ranks, int64_t count) {
    float first = -INFINITY, second = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        if (ranks[i] > first) second = first, first = ranks[i];
        else if (ranks[i] > second) second = ranks[i];
    }
    return first + second;
}

static void close_groups(const Route *a, float *ranks, float *group_ranks) {
    const int64_t size = a->experts / a->groups;
    for (int64_t group = 0; group < a->groups; group++)
        group_ranks[group] = comparable(best_two(ranks + group * size, size));
    for (int64_t i = 0; i < a->top_groups; i++) take_best(group_ranks, a->groups);
    for (int64_t i = 0; i < a->experts; i++)
        if (!isnan(group_ranks[i / size])) ranks[i] = -INFINITY;
}

KERNEL(route, Route) {
    FOR_SHARE(row, rows) {
        const float *logits = row_at(a->logits, row);
        float *scores = row_at(a->scratch, row), *ranks = scores + a->experts, *weights = a->weights + row * a->top_k;
        score(logits, a->experts, a->softmax, scores);
        for (int64_t i = 0; i < a->experts; i++) ranks[i] = comparable(a->bias ? scores[i] + a->bias[i] : logits[i]);
        if (a->top_groups < a->groups) close_groups(a, ranks, ranks + a->experts);
        float total = 0;
        for (int64_t i = 0; i < a->top_k; i++) {
            const int64_t expert = take_best(ranks, a->experts);
            a->chosen[row * a->top_k + i] = expert;
            total += weights[i] = scores[expert];
        }
        for (int64_t i = 0; i < a->top_k; i++) weights[i] *= (float)a->scale / (a->normalise ? total + 1e-20f : 1);
    }
}

typedef struct {
    const int32_t *chosen;
    int64_t top_k, experts;
    int32_t *order, *starts;
} GroupPairs;

// A counting sort, too short to share. Padding that the replay leaves out belongs to no expert.
KERNEL(group_pairs, GroupPairs) {
    if (team->index) return;
    const int64_t pairs = rows * a->top_k;
    memset(a->starts, 0, (a->experts + 1) * sizeof(int32_t));
    for (int64_t pair = 0; pair < pairs; pair++) {
        if (a->chosen[pair] < 0 || a->chosen[pair] >= a->experts) {
            fail(team, "group_pairs was given an expert that does not exist");
            return;
        }
        a->starts[a->chosen[pair]]++;
    }
    for (int64_t expert = 1; expert <= a->experts; expert++) a->starts[expert] += a->starts[expert - 1];
    for (int64_t pair = pairs - 1; pair >= 0; pair--) a->order[--a->starts[a->chosen[pair]]] = pair;
}
