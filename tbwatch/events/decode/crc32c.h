/* CRC-32C with the CPU's own instruction where it has one. Call crc32c_init() once, first. */
#ifndef TBWATCH_CRC32C_H
#define TBWATCH_CRC32C_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define FROM_LITTLE_ENDIAN(bits, word) __builtin_bswap##bits(word)
#else
#define FROM_LITTLE_ENDIAN(bits, word) (word)
#endif

static inline uint32_t load_le32(const uint8_t *p) {
    uint32_t word;
    memcpy(&word, p, 4);
    return FROM_LITTLE_ENDIAN(32, word);
}

static inline uint64_t load_le64(const uint8_t *p) {
    uint64_t word;
    memcpy(&word, p, 8);
    return FROM_LITTLE_ENDIAN(64, word);
}

/* Row k holds the remainder of a byte followed by k zero bytes, so eight bytes go in one step. */
static uint32_t crc32c_table[8][256];

static uint32_t crc32c_portable(const uint8_t *p, size_t n) {
    uint32_t crc = 0xFFFFFFFFu;
    for (; n >= 8; p += 8, n -= 8) {
        uint64_t word = load_le64(p) ^ crc;
        crc = 0;
        for (int k = 0; k < 8; k++) crc ^= crc32c_table[7 - k][(word >> 8 * k) & 0xFF];
    }
    for (; n; p++, n--) crc = crc32c_table[0][(crc ^ *p) & 0xFF] ^ crc >> 8;
    return ~crc;
}

#if defined(__GNUC__) && defined(__x86_64__)
#include <nmmintrin.h>
#define CRC32C_TARGET __attribute__((target("sse4.2")))
#define CRC32C_AVAILABLE __builtin_cpu_supports("sse4.2")
#define CRC32C_8(crc, word) crc = (uint32_t)_mm_crc32_u64(crc, word)
#define CRC32C_4(crc, word) crc = _mm_crc32_u32(crc, word)
#define CRC32C_1(crc, byte) crc = _mm_crc32_u8(crc, byte)

#elif defined(__GNUC__) && defined(__aarch64__) && (defined(__linux__) || defined(__ARM_FEATURE_CRC32))
#define CRC32C_TARGET
#ifdef __ARM_FEATURE_CRC32
#define CRC32C_AVAILABLE 1
#else
#include <sys/auxv.h>
#define CRC32C_AVAILABLE (getauxval(AT_HWCAP) & 1 << 7) /* HWCAP_CRC32 */
#endif
/* Assembly, because GCC and Clang disagree on how to enable the intrinsics for one function. */
#define CRC32C_ARM(instruction, crc, word) __asm__(".arch_extension crc\n" instruction : "+r"(crc) : "r"(word))
#define CRC32C_8(crc, word) CRC32C_ARM("crc32cx %w0, %w0, %x1", crc, word)
#define CRC32C_4(crc, word) CRC32C_ARM("crc32cw %w0, %w0, %w1", crc, word)
#define CRC32C_1(crc, byte) CRC32C_ARM("crc32cb %w0, %w0, %w1", crc, (uint32_t)(byte))
#endif

static inline uint32_t crc32c_mask(uint32_t crc) { return (crc >> 15 | crc << 17) + 0xA282EAD8u; }

/* Both checksums of the record at p, whose payload has n bytes, so that one indirect call serves for two. */
#define RECORD_IS_VALID(crc, p, n) \
    (crc32c_mask(crc(p, 8)) == load_le32(p + 8) && crc32c_mask(crc(p + 12, n)) == load_le32(p + 12 + n))

#ifdef CRC32C_AVAILABLE
CRC32C_TARGET static inline uint32_t crc32c_hardware(const uint8_t *p, size_t n) {
    uint32_t crc = 0xFFFFFFFFu;
    for (; n >= 8; p += 8, n -= 8) CRC32C_8(crc, load_le64(p));
    if (n >= 4) {
        CRC32C_4(crc, load_le32(p));
        p += 4, n -= 4;
    }
    for (; n; p++, n--) CRC32C_1(crc, *p);
    return ~crc;
}

CRC32C_TARGET static int record_is_valid_hardware(const uint8_t *p, size_t n) {
    return RECORD_IS_VALID(crc32c_hardware, p, n);
}
#endif

static int record_is_valid_portable(const uint8_t *p, size_t n) {
    return RECORD_IS_VALID(crc32c_portable, p, n);
}

static uint32_t (*crc32c)(const uint8_t *, size_t) = crc32c_portable;
static int (*record_is_valid)(const uint8_t *, size_t) = record_is_valid_portable;

static void crc32c_init(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78u : 0);
        crc32c_table[0][byte] = crc;
    }
    for (int k = 1; k < 8; k++) {
        for (int byte = 0; byte < 256; byte++) {
            uint32_t crc = crc32c_table[k - 1][byte];
            crc32c_table[k][byte] = crc32c_table[0][crc & 0xFF] ^ crc >> 8;
        }
    }
#ifdef CRC32C_AVAILABLE
    if (CRC32C_AVAILABLE) crc32c = crc32c_hardware, record_is_valid = record_is_valid_hardware;
#endif
}

static inline uint32_t crc32c_masked(const uint8_t *p, size_t n) { return crc32c_mask(crc32c(p, n)); }

#endif
