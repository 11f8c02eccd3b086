#if INT_MAX < 0x7fffffff
#error "This code needs a 32-bit int."
#endif

/* The assembly needs every register. WORDS is for the parts that load a word from any address. */
#if defined(__GNUC__) && defined(__ARM_FEATURE_DSP) && __ARM_ARCH_PROFILE == 'M' && \
    !defined(__ARM_BIG_ENDIAN) && !defined(__ARM_RWPI) && !defined(__ARM_FEATURE_BTI_DEFAULT) && \
    !defined(EDGECLF_PORTABLE)
#define DSP 1
#define ASSEMBLY static __attribute__((naked, noinline))
#define ARGUMENT __attribute__((unused))
#else
#define DSP 0
#endif
#if DSP && defined(__ARM_FEATURE_UNALIGNED)
#define WORDS 1
#else
#define WORDS 0
#endif

/* An INLINE function is compiled anew for each layer, with that layer's shapes as constants. */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define INLINE static inline __attribute__((always_inline, unused))
#elif defined(__GNUC__)
#define INLINE static __attribute__((unused))
#else
#define INLINE static inline
#endif

#ifdef __GNUC__
#define SHARED static __attribute__((noinline, unused))
#define ALIGNED __attribute__((aligned(4)))
#else
#define SHARED static
#define ALIGNED
#endif

#define PRAGMA(text) _Pragma(#text)
#if defined(__clang__) && defined(__OPTIMIZE__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLL(times) PRAGMA(clang loop unroll_count(times))
#elif defined(__GNUC__) && __GNUC__ >= 8
#define UNROLL(times) PRAGMA(GCC unroll times)
#else
#define UNROLL(times)
#endif

INLINE int least(int a, int b) { return a < b ? a : b; }
INLINE int most(int a, int b) { return a > b ? a : b; }

INLINE int8_t saturate(int32_t value)
{
#if DSP
    __asm__("ssat %0, #8, %1" : "=r"(value) : "r"(value));
    return (int8_t)value;
#else
    return (int8_t)(value < -128 ? -128 : value > 127 ? 127 : value);
#endif
}

/* a * b / 2^32, rounded, plus c. */
INLINE int32_t high_word(int32_t a, int32_t b, int32_t c)
{
#if DSP
    __asm__("smmlar %0, %1, %2, %3" : "=r"(a) : "r"(a), "r"(b), "r"(c));
    return a;
#else
    return (int32_t)(((int64_t)a * b + 0x80000000) >> 32) + c;
#endif
}

/* a * b / 2^31, rounded, for b >= 0. Where 2 * b wraps, adding a makes up for it. */
INLINE int32_t times(int32_t a, int32_t b)
{
    return high_word(a, (int32_t)((uint32_t)b << 1), b >> 30 ? a : 0);
}

/* multiplier * 2^(shift - 31) */
struct scale {
    int32_t multiplier, shift;
};

/* Rounds twice, as TFLite Micro does: the second time, halves go away from zero. */
INLINE int32_t rescale(int32_t value, struct scale scale)
{
    if (scale.shift >= 0)
        return times((int32_t)((uint32_t)value << scale.shift), scale.multiplier);
    return (((times(value, scale.multiplier) + (value >> 31)) >> (-scale.shift - 1)) + 1) >> 1;
}

INLINE void copy(int8_t *to, const int8_t *from, int count)
{
    int i = 0;
#if WORDS
    for (; i + 4 <= count; i += 4)
        __builtin_memcpy(to + i, from + i, 4);
#endif
    for (; i < count; i++)
        to[i] = from[i];
}
