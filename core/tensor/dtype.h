/* Item types, and their spellings. */
#ifndef TSI_TENSOR_DTYPE_H
#define TSI_TENSOR_DTYPE_H

#include "base/error.h"

static inline uint8_t tsi_dtype_code(tspan_dtype dtype) {
    return (uint8_t)dtype;
}

static inline uint8_t tsi_dtype_bits(tspan_dtype dtype) {
    return (uint8_t)(dtype >> 8);
}

static inline uint16_t tsi_dtype_lanes(tspan_dtype dtype) {
    return (uint16_t)(dtype >> 16);
}

static inline tspan_dtype tsi_dtype_make(uint32_t code, uint32_t bits, uint32_t lanes) {
    return code | bits << 8 | lanes << 16;
}

/* Says why tspan_dtype_size gives 0 for this type. */
__attribute__((cold)) int32_t tsi_dtype_fail(tspan_dtype dtype, tspan_error *error);

/* Refuses an encoding flag that means nothing for this valid type. */
int32_t tsi_dtype_check_encoding(tspan_dtype dtype, uint32_t flags, tspan_error *error);

/* A type's name, for messages. TSI_DTYPE lives to the end of its statement. */
tsi_name tsi_dtype_name(tspan_dtype dtype);
#define TSI_DTYPE(dtype) (tsi_dtype_name(dtype).text)

/* The typestr of a valid type; one that NumPy cannot name is so many raw bytes, as "<V2". */
void tsi_dtype_typestr(tspan_dtype dtype, char typestr[16]);

#endif
