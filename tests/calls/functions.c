/* Plain C functions for the tests of calls. */
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

static int64_t call_count;

/* How often the functions that count have been called. */
int64_t calls(void) {
    return call_count;
}

/* Counts, under any signature. */
void count(void) {
    call_count++;
}

void scale(int n, float factor, const float *x, float *y) {
    call_count++;
    for (int i = 0; i < n; i++) {
        y[i] = factor * x[i];
    }
}

double row_sums(int64_t m, int64_t n, const float *x, float *sums, int32_t *lengths) {
    double total = 0;
    for (int64_t row = 0; row < m; row++) {
        sums[row] = 0;
        for (int64_t column = 0; column < n; column++) {
            sums[row] += x[row * n + column];
        }
        lengths[row] = (int32_t)n;
        total += sums[row];
    }
    return total;
}

/* More than fit in registers, of each kind. */
double numbers(bool a, int8_t b, uint8_t c, int16_t d, uint16_t e, int32_t f, uint32_t g, int64_t h,
               float i, double j, double *each) {
    const double all[] = {a, b, c, d, e, f, g, (double)h, i, j};
    memcpy(each, all, sizeof all);
    return j;
}

int8_t negate_i8(int8_t x) {
    return (int8_t)-x;
}

float halve_f32(float x) {
    return x / 2;
}

bool is_odd(uint16_t x) {
    return x & 1;
}

const void *second(const void *ignored, const void *argument) {
    (void)ignored;
    return argument;
}

int32_t fail_with(int32_t status, float *written) {
    *written = 1;
    return status;
}

/* Says that it has started, and then whether an answer came within ten seconds. */
bool converse(int fd) {
    return write(fd, "?", 1) == 1 && poll(&(struct pollfd){fd, POLLIN, 0}, 1, 10000) == 1;
}
