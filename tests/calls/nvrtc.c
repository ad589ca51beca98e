/* A build tool for the tests, so that they need no nvcc: nvrtc SOURCE.cu OUTPUT.ptx|OUTPUT.cubin */
#include <nvrtc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char text[1 << 20];

static void require(bool holds, const char *what, const char *detail) {
    if (!holds) {
        fprintf(stderr, "nvrtc: %s: %s\n", what, detail);
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    require(argc == 3, "usage", "nvrtc SOURCE.cu OUTPUT.ptx|OUTPUT.cubin");
    FILE *source = fopen(argv[1], "r");
    require(source && fread(text, 1, sizeof text - 1, source) > 0, argv[1], "cannot be read");
    fclose(source);

    const bool is_ptx = strstr(argv[2], ".cubin") == NULL;
    const char *target = is_ptx ? "--gpu-architecture=compute_75" : "--gpu-architecture=sm_90";
    nvrtcProgram program;
    require(nvrtcCreateProgram(&program, text, argv[1], 0, NULL, NULL) == NVRTC_SUCCESS, argv[1],
            "no program");
    const bool compiles = nvrtcCompileProgram(program, 1, &target) == NVRTC_SUCCESS;
    size_t size = 0;
    nvrtcGetProgramLogSize(program, &size);
    require(size < sizeof text && nvrtcGetProgramLog(program, text) == NVRTC_SUCCESS && compiles,
            argv[1], text);
    (is_ptx ? nvrtcGetPTXSize : nvrtcGetCUBINSize)(program, &size);
    require(size < sizeof text, argv[2], "is too large");
    (is_ptx ? nvrtcGetPTX : nvrtcGetCUBIN)(program, text);
    size -= is_ptx; /* its NUL */

    FILE *output = fopen(argv[2], "w");
    require(output && fwrite(text, 1, size, output) == size && fclose(output) == 0, argv[2],
            "cannot be written");
    return EXIT_SUCCESS;
}
