/* For what `depthwise` leaves: a depth multiplier, a very large window, or unusual scales. */
struct depthwise_any {
    struct window window;
    const int8_t *weights;
    struct outputs outputs;
};

SHARED void depthwise_any(const struct depthwise_any *layer, const int8_t *in, int pixel,
                          void *scratch, int8_t *out)
{
    const struct window *w = &layer->window;
    const struct point at = corner_of(w, pixel);
    const int count = layer->outputs.count, copies = count / w->channels;
    const int8_t *weights = layer->weights;
    uint32_t *sums = (uint32_t *)scratch;

    for (int c = 0; c < count; c++)
        sums[c] = 0;
    for (int row = 0; row < w->rows; row++)
        for (int column = 0; column < w->columns; column++, weights += count) {
            const int8_t *x = tap(w, in, at.y + row * w->dilation_y, at.x + column * w->dilation_x);
            for (int first = 0; first < copies; first++)
                for (int c = first, i = 0; c < count; c += copies, i++)
                    sums[c] += (uint32_t)(x[i] * weights[c]);
        }
    for (int c = 0; c < count; c++)
        out[c] = finish(&layer->outputs, c, sums[c]);
}
