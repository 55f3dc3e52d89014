// What every kernel is written against.
//
// A kernel is a struct of 8-byte arguments (pointers, int64_t, double), in the order that its binding passes them to
// `launch`, and a function that every thread of the team calls. The team meets at a barrier after each kernel.
// The order of a sum must depend only on its own row: never on `rows`, the tile or the thread that computes it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define CACHE_LINE 64

typedef struct {
    int index, size;
    struct Meeting *meeting;
} Team;

// Defines the kernel `name`. Its body sees `a`, `team` and `rows`, from which a replay has taken the padding.
#define KERNEL(name, Arguments)                                                                            \
    EXPORT const int64_t size_of_##name = sizeof(Arguments);                                               \
    static void run_##name(const Arguments *a, int64_t rows, const Team *team);                            \
    EXPORT void kernel_##name(const void *a, int64_t rows, const Team *team) { run_##name(a, rows, team); } \
    static void run_##name(const Arguments *a, int64_t rows, const Team *team)

// Waits for the whole team. Every thread must reach it.
void barrier(const Team *team);

// The next of 0, 1, 2... that no thread has taken since the last barrier, for tasks of uneven cost.
int64_t claim(const Team *team);

// Ends the table after this kernel, and raises IndexError(message) in Python.
void fail(const Team *team, const char *message);

INLINE int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

typedef struct {
    int64_t start, end;
} Range;

// Part `index` of `count` things that are split evenly into `parts`.
INLINE Range part(int64_t count, int64_t index, int64_t parts) {
    return (Range){count * index / parts, count * (index + 1) / parts};
}

INLINE Range share(const Team *team, int64_t count) { return part(count, team->index, team->size); }

// Loops over this thread's share of 0..count.
#define FOR_SHARE(i, count) \
    for (int64_t i = share(team, count).start, i##_end = share(team, count).end; i < i##_end; i++)

// [rows, width], as `strided` passes it.
typedef struct {
    float *data;
    int64_t stride;
} Rows;

// [rows, heads, width], as `strided` passes it.
typedef struct {
    float *data;
    int64_t stride, head_stride;
} Heads;

INLINE float *row_at(Rows x, int64_t row) { return x.data + row * x.stride; }
INLINE float *head_at(Heads x, int64_t row, int64_t head) { return x.data + row * x.stride + head * x.head_stride; }
