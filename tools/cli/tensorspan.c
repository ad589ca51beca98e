/* The `tensorspan` command. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorspan.h"

static const char usage[] = "usage: tensorspan info [--json]\n"
                            "       tensorspan --version\n"
                            "\n"
                            "Shows the version, the CUDA driver, the GPUs, the bridges that were "
                            "found, and why any cannot be used.\n";

static int print_report(uint32_t flags) {
    char *text = NULL;
    int64_t capacity = 0;
    int64_t length = 1 << 14;
    tspan_error error = {.message = "out of memory"};
    do {
        free(text);
        capacity = length + 1;
        text = malloc((size_t)capacity);
        if (!text || tspan_report(flags, text, capacity, &length, &error) != TSPAN_OK) {
            fprintf(stderr, "tensorspan: %s\n", error.message);
            free(text);
            return EXIT_FAILURE;
        }
    } while (length >= capacity);
    const int is_written = fputs(text, stdout) >= 0 && fflush(stdout) == 0;
    free(text);
    return is_written ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    const char *first = argc > 1 ? argv[1] : "";
    if (strcmp(first, "info") == 0 &&
        (argc == 2 || (argc == 3 && strcmp(argv[2], "--json") == 0))) {
        return print_report(argc == 3 ? TSPAN_REPORT_JSON : 0);
    }
    if (argc == 2 && strcmp(first, "--version") == 0) {
        printf("tensorspan %s\n", tspan_version());
        return EXIT_SUCCESS;
    }
    const int wants_help = argc == 2 && (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0);
    fputs(usage, wants_help ? stdout : stderr);
    return wants_help ? EXIT_SUCCESS : 2;
}
