#define EVEN 1
#include "transpose.cu"
