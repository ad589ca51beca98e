/* Opening files, and finding what is in them. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "calls.h"
#include "tensorspan_call.h"

static tspan_ffi_library *opened;
static const tspan_ffi_function *found;

Test(library, asking_again_gives_the_same_by_any_path) {
    cr_assert(chdir(SAMPLES) == 0);
    cr_assert(library("saxpy.so") == library(SAMPLES "../samples/saxpy.so"));
    cr_assert(library("saxpy.ptx") == library("./saxpy.ptx"));
    cr_assert(function_of("saxpy.ptx", "saxpy", SAXPY) == function_of("saxpy.ptx", "saxpy", SAXPY));
    cr_assert(function_of("saxpy.so", "saxpy", SAXPY) != function_of("saxpy.so", "saxpy", SCALE));
    cr_assert(fake_cuda_count("cuLibraryLoadData") == 1 && fake_cuda_count("contexts 0") == 0);
}

Test(library, a_bare_name_is_found_by_the_loader) {
    cr_assert(first_result(RUN(function_of("libm.so.6", "cbrt", "f64(f64)"), I64(8))).real == 2);
    cr_assert(fake_cuda_count("calls") == 0);
}

Test(library, what_is_missing_or_of_another_kind_is_named) {
    FAILS(TSPAN_SYSTEM, "cannot load /no/such.so: No such file",
          tspan_ffi_library_open("/no/such.so", &opened, &error));
    cr_assert(error.code == ENOENT);
    FAILS(TSPAN_SYSTEM, "libnone.so", tspan_ffi_library_open("libnone.so", &opened, &error));
    FAILS(TSPAN_SYSTEM, "No such file", tspan_ffi_library_open("", &opened, &error));
    INVALID("not a regular file", tspan_ffi_library_open(SAMPLES, &opened, &error));
    INVALID("as a shared library, PTX, cubin or fatbin",
            tspan_ffi_library_open(SAMPLES "../../CMakeCache.txt", &opened, &error));

    tspan_ffi_library *c = library(SAMPLES "saxpy.so");
    tspan_ffi_library *ptx = library(SAMPLES "saxpy.ptx");
    FAILS(TSPAN_NOT_FOUND, "no function \"daxpy\"",
          tspan_ffi_library_function(c, "daxpy", SAXPY, &found, &error));
    FAILS(TSPAN_NOT_FOUND, "no kernel \"daxpy\"",
          tspan_ffi_library_kernel(ptx, "daxpy", SAXPY, &found, &error));
    INVALID("give its signature", tspan_ffi_library_function(c, "saxpy", NULL, &found, &error));
    INVALID("as a kernel", tspan_ffi_library_function(ptx, "saxpy", SAXPY, &found, &error));
    INVALID("as a function", tspan_ffi_library_kernel(c, "saxpy", SAXPY, &found, &error));
    INVALID("needs a signature", tspan_ffi_library_kernel(ptx, "saxpy", NULL, &found, &error));
    INVALID("expected a type", tspan_ffi_library_function(c, "saxpy", "", &found, &error));
    static const char *const unfit[] = {"i32()", "void(str)", "void(out i32)", "void(stream)",
                                        "void(array<f32>, stream)"};
    for (size_t i = 0; i < sizeof unfit / sizeof *unfit; i++) {
        INVALID("a kernel gives void",
                tspan_ffi_library_kernel(ptx, "saxpy", unfit[i], &found, &error));
    }
}

Test(library, an_image_that_is_cut_short_never_reaches_the_driver) {
    static char cubin[1 << 16];
    FILE *file = fopen(SAMPLES "kernels.cubin", "r");
    const int64_t size = (int64_t)fread(cubin, 1, sizeof cubin, file);
    fclose(file);
    tspan_module *module;
    INVALID("cubin is cut short", tspan_module_load(cubin, size - 1, &module, &error));
    INVALID("cubin is cut short", tspan_module_load(cubin, 20, &module, &error));
    const uint32_t fatbin[6] = {0xBA55ED50, 0x00100001, 8};
    INVALID("fatbin is cut short", tspan_module_load(fatbin, sizeof fatbin - 1, &module, &error));
    INVALID("empty", tspan_module_load(cubin, 0, &module, &error));
    FAILS(TSPAN_REFUSED, "not PTX", tspan_module_load("int x;", 6, &module, &error));
    cr_assert(fake_cuda_count("cuLibraryLoadData") == 0);

    /* The fake driver runs only PTX. */
    FAILS(TSPAN_DRIVER, "cuLibraryLoadData", tspan_module_load(cubin, size, &module, &error));
    FAILS(TSPAN_DRIVER, "cuLibraryLoadData",
          tspan_module_load(fatbin, sizeof fatbin, &module, &error));
}
