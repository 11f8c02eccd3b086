/* Inputs from stdin to outputs on stdout. Every buffer is a block of exactly its stated size, so
 * that AddressSanitizer sees one byte too many. Every other input is placed in the arena. */
#define _POSIX_C_SOURCE 200112L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

int main(void)
{
    int8_t *input = malloc(MODEL_INPUT_BYTES), *output = malloc(MODEL_OUTPUT_BYTES);
    void *arena;
    if (posix_memalign(&arena, 16, MODEL_ARENA_BYTES) || model_self_test(arena))
        return 1;
    for (int turn = 0; fread(input, MODEL_INPUT_BYTES, 1, stdin); turn++) {
        int8_t *inside = (int8_t *)arena + MODEL_INPUT_OFFSET;
        memset(arena, 37 * turn, MODEL_ARENA_BYTES);
        model_invoke(turn % 2 ? memcpy(inside, input, MODEL_INPUT_BYTES) : input, output, arena);
        fwrite(output, MODEL_OUTPUT_BYTES, 1, stdout);
    }
    free(input);
    free(output);
    free(arena);
    return 0;
}
