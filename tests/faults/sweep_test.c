/* The sweep finds the mistakes that it is there to find. */
#include "sweep.h"

#include <unistd.h>

static int32_t leaks_a_tensor(scene *made, tspan_error *error) {
    tspan_tensor *first;
    TRY(make_sample(made, 1, 0, &first, error));
    TRY(make_sample(made, 1, 0, &made->tensors[0], error));
    tspan_tensor_release(first);
    return TSPAN_OK;
}

static int32_t leaks_a_descriptor(scene *made, tspan_error *error) {
    const int fd = dup(STDERR_FILENO);
    TRY(make_sample(made, 1, 0, &made->tensors[0], error));
    close(fd);
    return TSPAN_OK;
}

static int32_t says_nothing(scene *made, tspan_error *error) {
    (void)error;
    return make_sample(made, 1, 0, &made->tensors[0], NULL);
}

static int32_t releases_on_failure(scene *made, tspan_error *error) {
    const int32_t status = start_loan(make_sample(made, 1, 0, &made->tensors[0], error));
    end_loan(NULL);
    return status;
}

static void assert_finds(scenario *run, const char *words) {
    const char *finding = sweep(run, TSPAN_CPU);
    cr_assert(finding && strstr(finding, words), "%s", finding ? finding : "it found nothing");
}

Test(sweep, finds_mistakes) {
    assert_finds(leaks_a_tensor, "heap blocks");
    assert_finds(leaks_a_descriptor, "leaks 1 descriptors");
    assert_finds(says_nothing, "no message");
    assert_finds(releases_on_failure, "loans == 0");
}
