/* What each conversion must give, worked out in long double and sharing nothing with the library's
 * own rules. The CPU's tests and the GPU's both use it. Items are little-endian and plain. */
#ifndef TESTS_COPY_NUMBERS_H
#define TESTS_COPY_NUMBERS_H

#include <stdbool.h>

#include "tensorspan.h"

enum { NUMBER_PAIRS = 13 * 13 + 3 * 3 };

/* Every pair that a copy takes, each type with itself included. */
void number_pair(int32_t index, tspan_dtype *from, tspan_dtype *to);

bool number_is_integer(tspan_dtype dtype);

/* Returns false, with `result` unset, for an integer that does not fit. */
bool number_convert(tspan_dtype from, tspan_dtype to, const void *item, void *result);

/* A seeded item that fits `to`. Many are hard cases: ties and their neighbours, the ends of a
 * range, subnormals, infinities, NaN, and bools that are neither 0 nor 1. */
void number_random(uint64_t *state, tspan_dtype from, tspan_dtype to, void *item);

/* The next number of the generator behind that, and behind the layouts. */
uint64_t number_noise(uint64_t *state);

#endif
