/* A build tool: compiles the kernels to PTX with NVRTC, and writes the C file that holds them.
 *
 *     embed OUTPUT.c FOLDER KERNEL:UNIT...
 */
#include <nvrtc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_ARCHITECTURE = 70, MOST_ARCHITECTURES = 256 };

static _Noreturn void fail(const char *what, const char *why) {
    fprintf(stderr, "embed: %s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

static void check(nvrtcResult result) {
    if (result != NVRTC_SUCCESS) {
        fail("NVRTC", nvrtcGetErrorString(result));
    }
}

static char *allocate(size_t size) {
    char *memory = calloc(1, size);
    if (memory == NULL) {
        fail("calloc", "out of memory");
    }
    return memory;
}

/* The driver compiles PTX for any GPU that is at least as new as its target. */
static int oldest_target(void) {
    int count;
    int targets[MOST_ARCHITECTURES];
    check(nvrtcGetNumSupportedArchs(&count));
    if (count > MOST_ARCHITECTURES) {
        fail("NVRTC", "too many architectures");
    }
    check(nvrtcGetSupportedArchs(targets));
    for (int i = 0; i < count; i++) {
        if (targets[i] >= OLDEST_ARCHITECTURE) {
            return targets[i];
        }
    }
    fail("NVRTC", "too old");
}

static char *compile(const char *folder, const char *kernel, const char *unit) {
    char *source;
    char *options[4];
    if (asprintf(&source, "#include \"%s.cu\"\n", kernel) < 0 ||
        asprintf(&options[0], "--gpu-architecture=compute_%d", oldest_target()) < 0 ||
        asprintf(&options[1], "--include-path=%s", folder) < 0 ||
        asprintf(&options[2], "-DUNIT=%s", unit) < 0 ||
        asprintf(&options[3], "-DNAME=tsi_%s_%s", kernel, unit) < 0) {
        fail("asprintf", "out of memory");
    }
    nvrtcProgram program;
    size_t size;
    check(nvrtcCreateProgram(&program, source, kernel, 0, NULL, NULL));
    if (nvrtcCompileProgram(program, 4, (const char *const *)options) != NVRTC_SUCCESS) {
        check(nvrtcGetProgramLogSize(program, &size));
        char *log = allocate(size);
        check(nvrtcGetProgramLog(program, log));
        fail(kernel, log);
    }
    check(nvrtcGetPTXSize(program, &size));
    char *ptx = allocate(size);
    check(nvrtcGetPTX(program, ptx));
    check(nvrtcDestroyProgram(&program));
    free(source);
    for (int i = 0; i < 4; i++) {
        free(options[i]);
    }
    return ptx;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* Without comments and needless blanks. NVRTC stamps PTX with its own version, which older drivers
 * refuse, although all that CUDA 12.0's version 8.0 lacks of these kernels is one hint. */
static void write_ptx(FILE *output, char *ptx) {
    for (char *line = strtok(ptx, "\n"); line != NULL; line = strtok(NULL, "\n")) {
        const char *text = line + strspn(line, " \t");
        if (starts_with(text, ".version 8.")) {
            text = ".version 8.0";
        }
        if (*text == '\0' || starts_with(text, "//") ||
            starts_with(text, ".pragma \"used_bytes_mask")) {
            continue;
        }
        fputs("\n     \"", output);
        for (char previous = ' '; *text != '\0'; text++) {
            const char letter = (char)(*text == '\t' ? ' ' : *text);
            if (letter == '"' || letter == '\\') {
                fputc('\\', output);
            }
            if (letter != ' ' || (previous != ' ' && previous != ',')) {
                fputc(letter, output);
            }
            previous = letter;
        }
        fputs("\\n\"", output);
    }
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fail("usage", "embed OUTPUT.c FOLDER KERNEL:UNIT...");
    }
    FILE *output = fopen(argv[1], "w");
    if (output == NULL) {
        fail(argv[1], "cannot be written");
    }
    fputs("/* Generated from the kernels' sources. */\n#include \"copy/gpu/modules.h\"\n\n"
          "const tsi_image tsi_images[] = {\n",
          output);
    for (int i = 3; i < argc; i++) {
        char *unit = strchr(argv[i], ':');
        if (unit == NULL) {
            fail(argv[i], "is not KERNEL:UNIT");
        }
        *unit++ = '\0';
        char *ptx = compile(argv[2], argv[i], unit);
        fprintf(output, "    {\"%s\", %s, \"tsi_%s_%s\",", argv[i], unit, argv[i], unit);
        write_ptx(output, ptx);
        fputs("},\n", output);
        free(ptx);
    }
    fputs("    {0},\n};\n", output);
    if (ferror(output) || fclose(output) != 0) {
        fail(argv[1], "cannot be written");
    }
    return EXIT_SUCCESS;
}
