/* Numbers as Python's repr spells them. Each function returns the end of its text, and may scribble on the
 * NUMBER_ROOM bytes from its start. */
#ifndef TBWATCH_NUMBERS_H
#define TBWATCH_NUMBERS_H

#include <stdint.h>
#include <string.h>

enum { NUMBER_ROOM = 64, MOST_PLACES = 27 };

static char digit_quads[10000][4];
static uint64_t powers_of_5[MOST_PLACES + 1];

static void numbers_init(void) {
    for (int n = 0; n < 10000; n++) {
        for (int place = 3, rest = n; place >= 0; place--, rest /= 10) digit_quads[n][place] = (char)('0' + rest % 10);
    }
    for (int k = 0; k <= MOST_PLACES; k++) powers_of_5[k] = k ? 5 * powers_of_5[k - 1] : 1;
}

/* For n under 10,000. */
static inline char *put_leading(char *out, uint32_t n) {
    int zeros = (n < 10) + (n < 100) + (n < 1000);
    memcpy(out, (char *)digit_quads + 4 * n + zeros, 4); /* Past a short number's quad lies the next. */
    return out + 4 - zeros;
}

static inline char *put_quad(char *out, uint32_t n) {
    memcpy(out, digit_quads[n], 4);
    return out + 4;
}

static inline char *put_under_1e8(char *out, uint32_t n) {
    return n < 10000 ? put_leading(out, n) : put_quad(put_leading(out, n / 10000), n % 10000);
}

static inline char *put_eight(char *out, uint32_t n) { return put_quad(put_quad(out, n / 10000), n % 10000); }

static inline char *put_unsigned(char *out, uint64_t n) {
    const uint64_t e8 = 100000000, high = n / e8;
    if (!high) return put_under_1e8(out, (uint32_t)n);
    out = high < e8 ? put_under_1e8(out, (uint32_t)high)
                    : put_eight(put_leading(out, (uint32_t)(high / e8)), (uint32_t)(high % e8));
    return put_eight(out, (uint32_t)(n % e8));
}

static inline char *put_integer(char *out, int64_t n) {
    *out = '-';
    return put_unsigned(out + (n < 0), n < 0 ? -(uint64_t)n : (uint64_t)n);
}

/* The fewest digits that read back as mantissa / 2^shift, and of those the nearest, over 10^places.
 * Returns 0 where 128 bits cannot tell, which is outside about 1e-11 to 1e15.
 *
 * With this many places, neighbouring doubles are 1 to 10 apart. So at most one multiple of ten rounds to
 * this one, and it is the shortest. If there is none, all whole numbers that do are equally long. */
static inline uint64_t shortest_digits(uint64_t mantissa, int shift, int *places) {
#ifdef __SIZEOF_INT128__
    *places = (shift * 78913 >> 18) + 1; /* 78913 / 2^18 is log10(2). */
    if (shift < 2 || *places > MOST_PLACES) return 0;
    /* In quarters of the distance to the next double. Below a power of two, doubles are twice as dense. */
    const unsigned __int128 quarter = powers_of_5[*places], exact = 4 * mantissa * quarter;
    const int bits = shift + 2 - *places;
    /* Both edges have more binary places than `bits` drops, so neither is a whole number. */
    const uint64_t lowest = (uint64_t)((exact - (mantissa == 1ULL << 52 ? 1 : 2) * quarter) >> bits) + 1;
    const uint64_t highest = (uint64_t)((exact + 2 * quarter) >> bits), tens = highest / 10 * 10;
    const unsigned __int128 to_even = ((unsigned __int128)1 << (bits - 1)) - 1 + ((uint64_t)(exact >> bits) & 1);
    const uint64_t nearest = (uint64_t)((exact + to_even) >> bits);
    return tens >= lowest ? tens : nearest >= lowest ? nearest : 0;
#else
    return 0;
#endif
}

/* NULL for a number that is left to Python. */
static inline char *put_double(char *out, double number) {
    uint64_t bits;
    memcpy(&bits, &number, 8);
    *out = '-';
    out += bits >> 63;
    if (number == 0) return (char *)memcpy(out, "0.0", 3) + 3;
    int places;
    const uint64_t mantissa = (bits & ((1ULL << 52) - 1)) | 1ULL << 52;
    const uint64_t whole = shortest_digits(mantissa, 1075 - (int)(bits >> 52 & 0x7FF), &places);
    if (!whole) return NULL;

    char digits[40] = {0};
    int count = (int)(put_unsigned(digits, whole) - digits);
    const int point = count - places; /* How many of the digits stand before it. */
    while (digits[count - 1] == '0') count--;
    if (point > 0) {
        memcpy(out, digits, 16);
        memcpy(out + point + 1, digits + point, 16);
        out[point] = '.';
        return out + (count > point ? count : point + 1) + 1;
    }
    if (point > -4) {
        memcpy(out, "0.000", 5);
        memcpy(out + 2 - point, digits, 24);
        return out + 2 - point + count;
    }
    out[0] = digits[0], out[1] = '.';
    memcpy(out + 2, digits + 1, 16);
    out += count + (count > 1);
    memcpy(out, digit_quads[1 - point], 4);
    return (char *)memcpy(out, "e-", 2) + 4;
}

#endif
