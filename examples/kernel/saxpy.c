/* y = a * x + y, in plain C. It knows nothing of tensorspan or of any framework. */
#include <stdint.h>

void saxpy(int64_t n, float a, const float *x, float *y) {
    for (int64_t i = 0; i < n; i++) {
        y[i] += a * x[i];
    }
}
