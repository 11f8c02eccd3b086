/* Pad and Concatenation: an image is copied into one that is `width` pixels of `channels` wide. */
SHARED void place(const int8_t *in, int rows, int columns, int count, int8_t *out, int width,
                  int channels)
{
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < columns; x++)
            copy(out + (y * width + x) * channels, in + (y * columns + x) * count, count);
}
