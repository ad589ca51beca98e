/* Converters for any processor. */
#define KERNEL_TARGET

#include "copy/cpu/convert_loops.h"

TSI_EACH_HALF_PAIR(TSI_DEFINE_CONVERTER)
TSI_EACH_SHORT_TRUNCATION(TSI_DEFINE_CONVERTER)

const tsi_converters tsi_portable_converters = {{TSI_EACH_PAIR(TSI_LIST_CONVERTER)}, merge_bits};
