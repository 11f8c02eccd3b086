/* `step` is 0 for an operand that has one value for all of a pixel's channels. */
struct operand {
    int zero, step;
};

struct add {
    struct operand a, b;
    struct scale a_scale, b_scale, scale;
    int zero, count;
};

struct mul {
    struct operand a, b;
    struct scale scale;
    int zero, count;
};

/* rescale(value, scale) + zero, sooner, for a value under 2^30. */
INLINE int32_t rescale_small(int32_t value, struct scale scale, int zero)
{
    const int bits = -scale.shift;
    if (bits < 1 || bits > 22)
        return rescale(value, scale) + zero;
    const int32_t offset = (2 * zero + 1) * (1 << (bits - 1));
    return (high_word(2 * value, scale.multiplier, offset) + (value >> 31)) >> bits;
}

/* An operand of `add` at the scale that both share. The coarser one's scale is exactly a half. */
INLINE int32_t addend(int32_t value, struct scale scale)
{
    const int half = scale.multiplier == 1 << 30 && scale.shift == 0;
    return half ? value * (1 << 19) : rescale_small(value * (1 << 20), scale, 0);
}

INLINE void add(const struct add *layer, const int8_t *a, const int8_t *b, int8_t *out)
{
    UNROLL(4)
    for (int c = 0; c < layer->count; c++) {
        const int32_t sum = addend(a[c * layer->a.step] - layer->a.zero, layer->a_scale) +
                            addend(b[c * layer->b.step] - layer->b.zero, layer->b_scale);
        out[c] = saturate(rescale_small(sum, layer->scale, layer->zero));
    }
}

INLINE void mul(const struct mul *layer, const int8_t *a, const int8_t *b, int8_t *out)
{
    UNROLL(4)
    for (int c = 0; c < layer->count; c++) {
        const int32_t product =
            (a[c * layer->a.step] - layer->a.zero) * (b[c * layer->b.step] - layer->b.zero);
        out[c] = saturate(rescale_small(product, layer->scale, layer->zero));
    }
}
