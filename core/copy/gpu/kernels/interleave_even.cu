#define EVEN 1
#include "interleave.cu"
