/* A pool takes its input a pixel at a time, in order, so the input need never exist as a whole.
 * A maximum builds up in the output, and a sum in one of `open_rows` rows of scratch. */
enum pool_kind { LARGEST, AVERAGE, MEAN };

struct pool {
    struct window window;
    enum pool_kind kind;
    int open_rows, in_zero;
    struct scale scale;
    int zero;
};

INLINE void keep_larger(int8_t *kept, const int8_t *x, int count)
{
    int c = 0;
#if WORDS
    for (; c + 4 <= count; c += 4) {
        uint32_t a, b, larger;
        __builtin_memcpy(&a, kept + c, 4);
        __builtin_memcpy(&b, x + c, 4);
        __asm__("ssub8 %0, %1, %2\n sel %0, %1, %2" : "=&r"(larger) : "r"(a), "r"(b) : "cc");
        __builtin_memcpy(kept + c, &larger, 4);
    }
#endif
    for (; c < count; c++)
        kept[c] = (int8_t)most(kept[c], x[c]);
}

INLINE int8_t average(const struct pool *layer, int32_t sum, int count)
{
    if (layer->kind == MEAN)
        return saturate(rescale(sum - layer->in_zero * count, layer->scale) + layer->zero);
    return (int8_t)((sum + (sum > 0 ? count / 2 : -count / 2)) / count);
}

/* The first window along an axis that reaches `place`, which counts from the padding's start. */
INLINE int first_window(int place, int size, int stride)
{
    return (int)((unsigned)most(place - size + stride, 0) / (unsigned)stride);
}

INLINE void pool(const struct pool *layer, const int8_t *in, int pixel, void *scratch,
                 int8_t *out)
{
    const struct window *w = &layer->window;
    const int y = pixel / w->width, x = pixel % w->width;
    const int channels = w->channels;

    for (int oy = first_window(y + w->top, w->rows, w->stride_y); oy < w->out_height; oy++) {
        if (corner(w, oy, 0).y > y)
            break;
        for (int ox = first_window(x + w->left, w->columns, w->stride_x); ox < w->out_width; ox++) {
            const struct point at = corner(w, oy, ox);
            if (at.x > x)
                break;
            const int top = most(at.y, 0), bottom = least(at.y + w->rows, w->height);
            const int left = most(at.x, 0), right = least(at.x + w->columns, w->width);
            const int opens = y == top && x == left, closes = y == bottom - 1 && x == right - 1;
            int8_t *to = out + (oy * w->out_width + ox) * channels;
            if (layer->kind == LARGEST) {
                if (opens)
                    copy(to, in, channels);
                else
                    keep_larger(to, in, channels);
                continue;
            }
            int32_t *sums = (int32_t *)scratch + (oy % layer->open_rows * w->out_width + ox) * channels;
            for (int c = 0; opens && c < channels; c++)
                sums[c] = 0;
            UNROLL(4)
            for (int c = 0; c < channels; c++)
                sums[c] += in[c];
            for (int c = 0; closes && c < channels; c++)
                to[c] = average(layer, sums[c], (bottom - top) * (right - left));
        }
    }
}
