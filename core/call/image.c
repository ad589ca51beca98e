/* Telling PTX, cubins and fatbins from other files. */
#include <elf.h>
#include <inttypes.h>
#include <string.h>

#include "call/call.h"

#define FATBIN_MAGIC 0xBA55ED50U

typedef struct fatbin_header {
    uint32_t magic;
    uint16_t version;
    uint16_t header_size;
    uint64_t body_size;
} fatbin_header;

static int32_t check_part(const char *kind, uint64_t offset, uint64_t length, int64_t size,
                          tspan_error *error) {
    if (offset > (uint64_t)size || length > (uint64_t)size - offset) {
        return tsi_fail(error, TSPAN_INVALID,
                        "the %s is cut short at %" PRId64 " bytes; build or copy it again", kind,
                        size);
    }
    return TSPAN_OK;
}

static int32_t check_cubin(const Elf64_Ehdr *header, int64_t size, tspan_error *error) {
    TSI_TRY(check_part("cubin", header->e_shoff, (uint64_t)header->e_shnum * header->e_shentsize,
                       size, error));
    return check_part("cubin", header->e_phoff, (uint64_t)header->e_phnum * header->e_phentsize,
                      size, error);
}

/* Text, perhaps with a NUL at its end, that has the two directives which start every module. */
static bool is_ptx(const char *text, size_t size) {
    return !memchr(text, '\0', size - 1) && memmem(text, size, ".version", strlen(".version")) &&
           memmem(text, size, ".target", strlen(".target"));
}

int32_t tsi_image_check(const void *image, int64_t size, tspan_error *error) {
    if (!image || size <= 0) {
        return tsi_fail(error, TSPAN_INVALID, "the module's image is empty");
    }
    union {
        Elf64_Ehdr elf;
        fatbin_header fatbin;
    } header = {0};
    memcpy(&header, image, (size_t)size < sizeof header ? (size_t)size : sizeof header);
    if (memcmp(header.elf.e_ident, ELFMAG, SELFMAG) == 0 && header.elf.e_machine == EM_CUDA) {
        TSI_TRY(check_part("cubin", 0, sizeof header.elf, size, error));
        return check_cubin(&header.elf, size, error);
    }
    if (header.fatbin.magic == FATBIN_MAGIC) {
        TSI_TRY(check_part("fatbin", 0, sizeof header.fatbin, size, error));
        return check_part("fatbin", header.fatbin.header_size, header.fatbin.body_size, size,
                          error);
    }
    return is_ptx(image, (size_t)size)
               ? TSPAN_OK
               : tsi_fail(error, TSPAN_REFUSED, "the image is not PTX, a cubin or a fatbin");
}
