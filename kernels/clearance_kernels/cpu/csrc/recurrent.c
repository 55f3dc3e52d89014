// The recurrences of a gated delta net. A thread takes one vector of columns through all of a request's tokens.
#include "vector.h"

#define NORM_EPS 1e-6f

// As `_slot_arguments` passes it.
typedef struct {
    float *states;
    int64_t slots, requests;
    const int32_t *query_starts, *read_slots, *write_slots;
} States;

// Every thread checks, so that all of them stop.
static bool in_range(const States *s, int64_t rows, const Team *team) {
    bool valid = s->query_starts[0] == 0 && s->query_starts[s->requests] <= rows;
    for (int64_t i = 0; valid && i < s->requests; i++)
        valid = s->query_starts[i] <= s->query_starts[i + 1] && s->read_slots[i] < s->slots;
    for (int64_t row = 0; valid && row < s->query_starts[s->requests]; row++) valid = s->write_slots[row] < s->slots;
    if (!valid) fail(team, "a recurrent layer was given a row or a state slot that does not exist");
    return valid;
}

static void zero_padding(const States *s, int64_t rows, const Team *team, float *out, int64_t width) {
    const int64_t real = s->query_starts[s->requests];
    if (!team->index) memset(out + real * width, 0, (rows - real) * width * sizeof(float));
}

typedef struct {
    Rows x;
    const float *weight;
    int64_t taps, channels;
    States s;
    float *out;
} CausalConv;

static void convolve(const CausalConv *a, int64_t request, int64_t column) {
    const int64_t past = a->taps - 1, channels = a->channels, left = channels - column, read = a->s.read_slots[request];
    Floats window[a->taps], weights[a->taps];
    for (int64_t tap = 0; tap <= past; tap++) weights[tap] = load_some(a->weight + tap * channels + column, left);
    for (int64_t tap = 0; tap < past; tap++)
        window[tap] = read < 0 ? splat(0) : load_some(a->s.states + (read * past + tap) * channels + column, left);
    for (int64_t row = a->s.query_starts[request]; row < a->s.query_starts[request + 1]; row++) {
        const int64_t write = a->s.write_slots[row];
        Floats total = splat(0);
        window[past] = load_some(row_at(a->x, row) + column, left);
        for (int64_t tap = 0; tap <= past; tap++) total = multiply_add(window[tap], weights[tap], total);
        store_some(a->out + row * channels + column, silu(total), left);
        for (int64_t tap = 0; tap < past; tap++) {
            window[tap] = window[tap + 1];
            if (write >= 0) store_some(a->s.states + (write * past + tap) * channels + column, window[tap], left);
        }
    }
}

KERNEL(causal_conv, CausalConv) {
    if (!in_range(&a->s, rows, team)) return;
    zero_padding(&a->s, rows, team, a->out, a->channels);
    for (int64_t request = 0; request < a->s.requests; request++)
        if (a->s.query_starts[request] < a->s.query_starts[request + 1])
            FOR_SHARE(vector, divide_up(a->channels, LANES)) convolve(a, request, vector * LANES);
}

typedef struct {
    Heads q, k, v, gates;
    const float *decay;
    int64_t key_heads, heads, key_dim, value_dim;
    States s;
    float *out;
} DeltaRule;

static float inverse_length(const float *x, int64_t width) {
    Floats squares = splat(0);
    for (int64_t i = 0; i < width; i += LANES) {
        const Floats values = load_some(x + i, width - i);
        squares = multiply_add(values, values, squares);
    }
    return 1 / sqrtf(sum_of_lanes(squares) + NORM_EPS);
}

INLINE float softplus(float x) { return x > 20 ? x : log1pf(expf(x)); }

static void remember(const DeltaRule *a, int64_t request, int64_t head, int64_t column) {
    const int64_t depth = a->key_dim, width = a->value_dim, left = width - column, read = a->s.read_slots[request];
    const int64_t key_head = head / (a->heads / a->key_heads), slot_size = a->heads * depth * width;
    float *states = a->s.states + head * depth * width + column;
    Floats memory[depth];
    for (int64_t i = 0; i < depth; i++)
        memory[i] = read < 0 ? splat(0) : load_some(states + read * slot_size + i * width, left);
    for (int64_t row = a->s.query_starts[request]; row < a->s.query_starts[request + 1]; row++) {
        const float *q = head_at(a->q, row, key_head), *k = head_at(a->k, row, key_head);
        const float moved = 1 / (1 + expf(-head_at(a->gates, row, 0)[head]));
        const float kept = expf(-a->decay[head] * softplus(head_at(a->gates, row, 1)[head] + a->decay[a->heads + head]));
        const float k_scale = inverse_length(k, depth), q_scale = inverse_length(q, depth) / sqrtf(depth);
        Floats held = splat(0), recalled = splat(0);
        for (int64_t i = 0; i < depth; i++) held = multiply_add(splat(k[i]), memory[i], held);
        const Floats wanted = load_some(head_at(a->v, row, head) + column, left);
        const Floats change = (wanted - held * (kept * k_scale)) * (moved * k_scale);
        for (int64_t i = 0; i < depth; i++) {
            memory[i] = multiply_add(splat(k[i]), change, memory[i] * kept);
            recalled = multiply_add(splat(q[i]), memory[i], recalled);
        }
        store_some(a->out + (row * a->heads + head) * width + column, recalled * q_scale, left);
        const int64_t write = a->s.write_slots[row];
        for (int64_t i = 0; write >= 0 && i < depth; i++) store_some(states + write * slot_size + i * width, memory[i], left);
    }
}

KERNEL(delta_rule, DeltaRule) {
    if (!in_range(&a->s, rows, team)) return;
    zero_padding(&a->s, rows, team, a->out, a->heads * a->value_dim);
    const int64_t vectors = divide_up(a->value_dim, LANES);
    for (int64_t request = 0; request < a->s.requests; request++)
        if (a->s.query_starts[request] < a->s.query_starts[request + 1])
            FOR_SHARE(i, a->heads * vectors) remember(a, request, i / vectors, i % vectors * LANES);
}
