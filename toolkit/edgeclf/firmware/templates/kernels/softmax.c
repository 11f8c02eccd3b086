/* `powers` holds e^-d in Q0.31 for the first `known` distances d below the largest input. */
struct softmax {
    const int32_t *powers;
    int known, count;
};

/* 1 / x in Q0.31 for x in [1, 2) as unsigned Q1.31, by three steps of Newton's method in Q2.29. */
INLINE int32_t reciprocal(uint32_t x)
{
    const int32_t half = (int32_t)(x >> 1);
    int32_t guess = 1515870810 + times(-1010580540, half); /* 48/17 - 32/17 * half */
    for (int i = 0; i < 3; i++)
        guess += 4 * times((1 << 29) - times(half, guess), guess);
    return guess >= 1 << 30 ? 0x7fffffff : 2 * guess;
}

SHARED void softmax(const struct softmax *layer, const int8_t *in, int8_t *out)
{
    int largest = -128;
    uint32_t sum = 0;
    struct scale inverse = {0, -35};

    for (int c = 0; c < layer->count; c++)
        largest = most(largest, in[c]);
    for (int c = 0; c < layer->count; c++)
        if (largest - in[c] < layer->known)
            sum += ((uint32_t)layer->powers[largest - in[c]] + 2048) >> 12;
    for (; sum < 0x80000000u; sum <<= 1)
        inverse.shift++;
    inverse.multiplier = reciprocal(sum);
    for (int c = 0; c < layer->count; c++) {
        const int counts = largest - in[c] < layer->known && inverse.shift > -32;
        out[c] = saturate((counts ? rescale(layer->powers[largest - in[c]], inverse) : 0) - 128);
    }
}
