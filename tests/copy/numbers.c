#include "numbers.h"

#include <float.h>
#include <math.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold every 64-bit integer");

/* DLPack's type codes. */
enum { INT = 0, UINT = 1, FLOAT = 2, BFLOAT = 4, COMPLEX = 5, BOOL = 6 };

/* A real type, or a part of a complex one. */
typedef struct format {
    uint32_t code;
    int bits;
    int fraction; /* bits, if it is a float; otherwise 0 */
    int bias;
} format;

static format format_of(tspan_dtype dtype) {
    const uint32_t code = dtype & 0xFF;
    const int bits = (int)(dtype >> 8 & 0xFF) / (code == COMPLEX ? 2 : 1);
    if (code == INT || code == UINT || code == BOOL) {
        return (format){code, bits, 0, 0};
    }
    const int fraction = code == BFLOAT ? 7 : bits == 16 ? 10 : bits == 32 ? 23 : 52;
    return (format){code, bits, fraction, (1 << (bits - fraction - 2)) - 1};
}

static uint64_t ones(int count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

static uint64_t infinity_of(format type) {
    return ones(type.bits - 1) & ~ones(type.fraction);
}

static long double least_of(format type) {
    return type.code == INT ? -(long double)ones(type.bits - 1) - 1 : 0;
}

static long double most_of(format type) {
    return (long double)ones(type.bits - (type.code == INT));
}

static long double value_of(format type, uint64_t bits) {
    const bool top = bits >> (type.bits - 1);
    if (type.code == BOOL) {
        return bits != 0;
    }
    if (!type.fraction) {
        return type.code == INT && top ? (long double)bits - ones(type.bits) - 1 : bits;
    }
    const uint64_t magnitude = bits & ones(type.bits - 1);
    if (magnitude >= infinity_of(type)) {
        return magnitude > infinity_of(type) ? NAN : top ? -INFINITY : INFINITY;
    }
    const int exponent = (int)(magnitude >> type.fraction);
    const uint64_t digits = (bits & ones(type.fraction)) | (uint64_t)(exponent > 0)
                                                               << type.fraction;
    const long double value = ldexpl(digits, (exponent ? exponent : 1) - type.bias - type.fraction);
    return top ? -value : value;
}

/* Rounds to nearest even. Digits that carry into the next exponent add up to the right bits. */
static uint64_t float_bits(format type, long double value) {
    const uint64_t sign = (uint64_t)(signbit(value) != 0) << (type.bits - 1);
    const int found = value == 0 ? -type.bias : ilogbl(value);
    if (found > type.bias) {
        return sign | infinity_of(type);
    }
    const int exponent = found < 1 - type.bias ? 1 - type.bias : found;
    const uint64_t digits = (uint64_t)rintl(ldexpl(fabsl(value), type.fraction - exponent));
    return sign | (((uint64_t)(exponent + type.bias - 1) << type.fraction) + digits);
}

static uint64_t integer_bits(format type, long double value) {
    const long double held = isnan(value) ? 0 : fminl(fmaxl(value, least_of(type)), most_of(type));
    return held < 0 ? (uint64_t)(int64_t)held & ones(type.bits) : (uint64_t)held;
}

static uint64_t nan_bits(format from, format to, uint64_t bits) {
    if (to.code == BFLOAT) {
        return 0xFFFF;
    }
    const uint64_t payload = bits << (64 - from.fraction) >> (64 - to.fraction);
    const bool is_moved = from.code == BFLOAT && to.bits == 32; /* and so not made quiet */
    const uint64_t quiet = (uint64_t)!is_moved << (to.fraction - 1);
    return bits >> (from.bits - 1) << (to.bits - 1) | infinity_of(to) | quiet | payload;
}

static bool convert_part(format from, format to, uint64_t bits, uint64_t *result) {
    long double value = value_of(from, bits);
    if (to.code == BOOL) {
        *result = value != 0;
    } else if (!to.fraction) {
        *result = integer_bits(to, value);
        return from.fraction || (value >= least_of(to) && value <= most_of(to));
    } else if (from.fraction == to.fraction) {
        *result = bits;
    } else if (isnan(value)) {
        *result = nan_bits(from, to, bits);
    } else {
        const format single = format_of(TSPAN_FLOAT32);
        value = to.bits == 16 ? value_of(single, float_bits(single, value)) : value;
        *result = float_bits(to, value);
    }
    return true;
}

static int parts_of(tspan_dtype dtype) {
    return (dtype & 0xFF) == COMPLEX ? 2 : 1;
}

bool number_convert(tspan_dtype from, tspan_dtype to, const void *item, void *result) {
    const size_t source_size = (size_t)format_of(from).bits / 8;
    const size_t size = (size_t)format_of(to).bits / 8;
    for (int part = 0; part < parts_of(from); part++) {
        uint64_t bits = 0;
        memcpy(&bits, (const char *)item + part * source_size, source_size);
        if (!convert_part(format_of(from), format_of(to), bits, &bits)) {
            return false;
        }
        memcpy((char *)result + part * size, &bits, size);
    }
    return true;
}

bool number_is_integer(tspan_dtype dtype) {
    return (dtype & 0xFF) == INT || (dtype & 0xFF) == UINT;
}

void number_pair(int32_t index, tspan_dtype *from, tspan_dtype *to) {
    static const tspan_dtype reals[13] = {
        TSPAN_BOOL,     TSPAN_INT8,    TSPAN_INT16,  TSPAN_INT32,  TSPAN_INT64,
        TSPAN_UINT8,    TSPAN_UINT16,  TSPAN_UINT32, TSPAN_UINT64, TSPAN_FLOAT16,
        TSPAN_BFLOAT16, TSPAN_FLOAT32, TSPAN_FLOAT64};
    static const tspan_dtype complexes[3] = {TSPAN_COMPLEX32, TSPAN_COMPLEX64, TSPAN_COMPLEX128};
    const int32_t rest = index - 13 * 13;
    *from = rest < 0 ? reals[index / 13] : complexes[rest / 3];
    *to = rest < 0 ? reals[index % 13] : complexes[rest % 3];
}

uint64_t number_noise(uint64_t *state) {
    uint64_t mixed = *state += UINT64_C(0x9E3779B97F4A7C15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94D049BB133111EB);
    return mixed ^ mixed >> 31;
}

static int below(uint64_t *state, int limit) {
    return (int)(number_noise(state) % (uint64_t)limit);
}

/* Exponents near those of the integers and of float16 are the most common. */
static uint64_t random_magnitude(uint64_t *state, format type) {
    const uint64_t noise = number_noise(state) & ones(type.bits);
    if (!type.fraction) {
        return noise >> below(state, type.bits);
    }
    const int kind = below(state, 8);
    const int reach = kind < 3 ? 26 : kind < 5 ? 66 : 152;
    const int exponent = type.bias + below(state, 2 * reach) - reach;
    if (kind == 7) {
        return below(state, 2) ? infinity_of(type) : 0;
    }
    const bool exists = kind < 6 && exponent >= 0 && exponent <= 2 * type.bias;
    return exists ? (uint64_t)exponent << type.fraction | (noise & ones(type.fraction)) : noise;
}

/* Clearing low bits leaves a tie or a round number, and a step of one its neighbour. */
static uint64_t random_part(uint64_t *state, format from, format to) {
    uint64_t bits = random_magnitude(state, from);
    if (below(state, 2)) {
        bits &= ~ones(below(state, from.fraction ? from.fraction + 1 : from.bits));
        bits += (uint64_t)below(state, 3) - 1;
    }
    if (below(state, 2)) {
        bits = from.fraction ? bits ^ ~ones(from.bits - 1) : -bits;
    }
    bits &= ones(from.bits);
    uint64_t nearest;
    return convert_part(from, to, bits, &nearest) ? bits
                                                  : integer_bits(from, value_of(to, nearest));
}

void number_random(uint64_t *state, tspan_dtype from, tspan_dtype to, void *item) {
    const size_t size = (size_t)format_of(from).bits / 8;
    for (int part = 0; part < parts_of(from); part++) {
        const uint64_t bits = random_part(state, format_of(from), format_of(to));
        memcpy((char *)item + part * size, &bits, size);
    }
}
