/* Any function of one byte: an activation, a change of scale, or arithmetic with one number. */
struct lookup {
    const int8_t *table;
    int count;
};

INLINE void lookup(const struct lookup *layer, const int8_t *in, int8_t *out)
{
    const int8_t *middle = layer->table + 128;
    UNROLL(4)
    for (int c = 0; c < layer->count; c++)
        out[c] = middle[in[c]];
}
