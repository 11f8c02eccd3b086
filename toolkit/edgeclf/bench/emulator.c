/* Bare-metal program for QEMU: runs the model on each input in the file "inputs", and writes the
 * file "outputs". The file "counts" gets the stack's depth, then the timer's ticks for nothing,
 * for the whole model and for each step, all on the first input. */

#include "model.h"

#define TIMER ((volatile uint32_t *)0x40000000) /* control, value, reload; counts down */
#define CONFIGURATION (*(volatile uint32_t *)0xe000ed14)
#define TRAP_UNALIGNED 8
#define STACK_WORDS 4096
#define PAINT 0xc5c5c5c5u

enum { OPEN = 0x01, WRITE = 0x05, READ = 0x06, EXIT = 0x18 }; /* semihosting calls */
enum { TO_READ = 1, TO_WRITE = 5, SUCCESS = 0x20026, FAILURE = 0x20023 };

static int8_t input[MODEL_INPUT_BYTES], output[MODEL_OUTPUT_BYTES];
static struct {
    uint32_t before[4];
    uint8_t arena[MODEL_ARENA_BYTES];
    uint32_t after;
} memory __attribute__((aligned(16)));
static uint32_t counts[3 + MODEL_STEPS];

static uint32_t host(uint32_t call, uintptr_t argument)
{
    register uint32_t r0 __asm__("r0") = call;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static uint32_t host3(uint32_t call, uintptr_t a, uintptr_t b, uintptr_t c)
{
    const uintptr_t block[] = {a, b, c};
    return host(call, (uintptr_t)block);
}

#define OPEN_FILE(name, mode) host3(OPEN, (uintptr_t)name, mode, sizeof name - 1)
#define TRANSFER(call, file, array) host3(call, file, (uintptr_t)array, sizeof array)
#define TICKS(count, work) (count = TIMER[1], work, count -= TIMER[1])

static void fail(void) { host(EXIT, FAILURE); }

static __attribute__((noinline)) void measure(void)
{
    volatile uint32_t *top;
    uint32_t ticks;
    int depth = STACK_WORDS;

    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (int i = 1; i <= depth; i++)
        top[-i] = PAINT;
    TIMER[2] = TIMER[1] = 0xffffffff;
    TIMER[0] = 1;
    counts[1] = TICKS(ticks, (void)0);
    counts[2] = TICKS(ticks, model_invoke(input, output, memory.arena));
    for (int step = 0; step < MODEL_STEPS; step++)
        counts[3 + step] = TICKS(ticks, model_step(step, input, output, memory.arena));
    while (top[-depth] == PAINT)
        depth--;
    counts[0] = 4 * depth;
}

void start(void)
{
    const uint32_t inputs = OPEN_FILE("inputs", TO_READ), outputs = OPEN_FILE("outputs", TO_WRITE);
#ifndef __ARM_FEATURE_UNALIGNED
    CONFIGURATION |= TRAP_UNALIGNED; /* as a Cortex-M0 does */
#endif
    memory.before[3] = memory.after = PAINT;
    for (int first = 1; TRANSFER(READ, inputs, input) == 0; first = 0) {
        if (first)
            measure();
        else
            model_invoke(input, output, memory.arena);
        TRANSFER(WRITE, outputs, output);
    }
    TRANSFER(WRITE, OPEN_FILE("counts", TO_WRITE), counts);
    host(EXIT, memory.before[3] == PAINT && memory.after == PAINT ? SUCCESS : FAILURE);
}

extern char stack_top[];
__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*reset)(void), (*interrupt)(void), (*fault)(void);
} vectors = {stack_top, start, fail, fail};
