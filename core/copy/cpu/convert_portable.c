/* Converters for any processor. */
#define KERNEL_TARGET

#include "copy/cpu/convert_loops.h"

TSI_EACH_FLOAT16_PAIR(TSI_DEFINE_CONVERTER)

const tsi_converters tsi_portable_converters = TSI_CONVERTERS;
