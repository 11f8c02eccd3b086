/* Taps that slide over an image. `padding` is a pixel of zeros, if any tap falls outside. */
struct window {
    int height, width, channels;
    int rows, columns, stride_y, stride_x, dilation_y, dilation_x, top, left;
    int out_height, out_width;
    const int8_t *padding;
};

struct point {
    int y, x;
};

/* Where the first tap of an output pixel falls. */
INLINE struct point corner(const struct window *w, int y, int x)
{
    struct point at = {y * w->stride_y - w->top, x * w->stride_x - w->left};
    return at;
}

INLINE struct point corner_of(const struct window *w, int pixel)
{
    return corner(w, pixel / w->out_width, pixel % w->out_width);
}

/* Whether the image holds `rows` by `columns` taps from this point on. */
INLINE int inside(const struct window *w, int y, int x, int rows, int columns)
{
    const int ys = most(w->height - (rows - 1) * w->dilation_y, 0);
    const int xs = most(w->width - (columns - 1) * w->dilation_x, 0);
    return !w->padding || ((unsigned)y < (unsigned)ys && (unsigned)x < (unsigned)xs);
}

INLINE const int8_t *tap(const struct window *w, const int8_t *in, int y, int x)
{
    return inside(w, y, x, 1, 1) ? in + (y * w->width + x) * w->channels : w->padding;
}

/* One row of taps, side by side in `row`. */
SHARED const int8_t *copy_row(const struct window *w, const int8_t *in, int y, int x, int8_t *row)
{
    const int channels = w->channels;
    for (int column = 0; column < w->columns; column++)
        copy(row + column * channels, tap(w, in, y, x + column * w->dilation_x), channels);
    return row;
}

/* What turns a layer's sums into its outputs, whatever its scales. */
struct outputs {
    const int32_t *bias;
    const struct scale *scales;
    int per_channel, zero, count;
};

INLINE int8_t finish(const struct outputs *outputs, int channel, uint32_t sum)
{
    const int32_t biased = (int32_t)(sum + (uint32_t)outputs->bias[channel]);
    const int32_t value = rescale(biased, outputs->scales[channel * outputs->per_channel]);
    return saturate(value + outputs->zero);
}

/* The same in fewer instructions, for the usual scales. The bias is doubled, and `offset` holds
 * the output's zero point and the half that rounds the shift. */
struct channel {
    int32_t bias, multiplier, offset, shift;
};

/* After a ReLU every negative sum gives the same output, so how it rounds does not matter. */
INLINE int8_t requantize(const struct channel *channel, int32_t sum, int negatives)
{
    const int32_t doubled = 2 * sum + channel->bias;
    const int32_t value = high_word(doubled, channel->multiplier, channel->offset);
    return saturate((value + (negatives ? doubled >> 31 : 0)) >> channel->shift);
}
