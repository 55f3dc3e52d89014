// driver LIBRARY KERNEL THREADS INPUT_BYTES TABLE_BYTES POINTER_WORD...
// Reads a table of one call followed by its tensors, runs it, and writes everything back.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) {
        fputs(dlerror(), stderr);
        return 1;
    }
    size_t size = atol(argv[4]);
    int64_t *words = malloc(size);
    if (fread(words, 1, size, stdin) != size) return 1;
    words[0] = (int64_t)dlsym(library, argv[2]);
    for (int i = 6; i < argc; i++) words[atoi(argv[i])] += (int64_t)words;
    const char *(*run_table)(const void *, int64_t, int64_t, int) = dlsym(library, "run_table");
    const char *failure = run_table(words, atol(argv[5]), INT64_MAX, atoi(argv[3]));
    if (failure) {
        fputs(failure, stderr);
        return 2;
    }
    return fwrite(words, 1, size, stdout) != size;
}
