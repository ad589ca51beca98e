#include "copy/cpu/cells.h"

#include <string.h>

enum move {
    EXACT,      /* one piece */
    TWO_PIECES, /* which overlap */
    DECODED,    /* one piece of one or two words */
    DECODED_ANY,
};

enum { GROUP = 4 };

/* `move` and `piece` are constants, so each use of this becomes a few instructions. */
TSI_INLINE void move_cell(char *to, const char *from, int64_t size, const tsi_decoder *decoder,
                          enum move move, int64_t piece) {
    if (move == DECODED_ANY) {
        tsi_decoder_run(decoder, to, from, size);
    } else if (move == DECODED) {
#pragma GCC unroll 2
        for (int64_t at = 0; at < piece; at += 8) {
            uint64_t word = 0;
            memcpy(&word, from + at, (size_t)tsi_min(piece, 8));
            word = tsi_decode_word(decoder, word, at > 0);
            memcpy(to + at, &word, (size_t)tsi_min(piece, 8));
        }
    } else {
        memcpy(to, from, (size_t)piece);
        if (move != EXACT) {
            memcpy(to + size - piece, from + size - piece, (size_t)piece);
        }
    }
}

/* A processor loads more cells in a cycle than it stores, so a group of small ones leaves as one.
 */
TSI_INLINE void pack_group(char *to, const char *from, int64_t stride, int64_t size) {
    typedef uint32_t fours __attribute__((vector_size(TSI_LANE)));
    typedef uint64_t eights __attribute__((vector_size(TSI_LANE)));
    const uint64_t a = tsi_load_cell(from, size);
    const uint64_t b = tsi_load_cell(from + stride, size);
    if (size == 8) {
        memcpy(to, &(eights){a, b}, TSI_LANE);
        return;
    }
    const uint64_t c = tsi_load_cell(from + 2 * stride, size);
    const uint64_t d = tsi_load_cell(from + 3 * stride, size);
    if (size == 4) {
        memcpy(to, &(fours){(uint32_t)a, (uint32_t)b, (uint32_t)c, (uint32_t)d}, TSI_LANE);
    } else {
        const uint64_t word = a | b << 8 * size | c << 16 * size | d << 24 * size;
        memcpy(to, &word, size == 1 ? 4 : 8);
    }
}

TSI_INLINE void move_group(char *to, const char *from, tsi_axis x, bool dense, int64_t size) {
    if (dense && size < TSI_LANE) {
        pack_group(to, from, x.source, size);
        return;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < GROUP; i++) {
        memcpy(to + i * x.destination, from + i * x.source, (size_t)size);
    }
}

/* `cells` is a copy, which the stores cannot alias. A row's last group overlaps the one before. */
TSI_INLINE void move_in_groups(tsi_cells cells, bool dense, int64_t size) {
    const tsi_axis x = {cells.x.extent, cells.x.source, dense ? size : cells.x.destination};
    const int64_t group = dense && size == 8 ? 2 : GROUP;
    const int64_t last = x.extent - group;
    for (const tsi_offsets *row = cells.rows; row < cells.rows + cells.height; row++) {
        const char *from = cells.source + row->source;
        char *to = cells.destination + row->destination;
        for (int64_t i = 0; i < last; i += group) {
            move_group(to + i * x.destination, from + i * x.source, x, dense, size);
        }
        move_group(to + last * x.destination, from + last * x.source, x, dense, size);
    }
}

TSI_INLINE void move_cells(tsi_cells cells, const tsi_decoder *decoder, enum move move,
                           int64_t piece) {
    const tsi_decoder local = move == DECODED ? *decoder : (tsi_decoder){0};
    for (const tsi_offsets *row = cells.rows; row < cells.rows + cells.height; row++) {
        const char *from = cells.source + row->source;
        char *to = cells.destination + row->destination;
        int64_t i = 0;
        for (; move == TWO_PIECES && i + 1 < cells.x.extent; i += 2) {
            move_cell(to + i * cells.x.destination, from + i * cells.x.source, cells.size, NULL,
                      move, piece);
            move_cell(to + (i + 1) * cells.x.destination, from + (i + 1) * cells.x.source,
                      cells.size, NULL, move, piece);
        }
        for (; i < cells.x.extent; i++) {
            move_cell(to + i * cells.x.destination, from + i * cells.x.source, cells.size,
                      move == DECODED ? &local : decoder, move, piece);
        }
    }
}

TSI_INLINE void move_exact(const tsi_cells *cells, int64_t size) {
    if (cells->x.extent < GROUP) {
        move_cells(*cells, NULL, EXACT, size);
    } else if (cells->x.destination == size) {
        move_in_groups(*cells, true, size);
    } else {
        move_in_groups(*cells, false, size);
    }
}

void tsi_cells_move(const tsi_kernels *kernels, const tsi_cells *cells,
                    const tsi_decoder *decoder) {
    const int64_t size = cells->size;
    if (decoder && tsi_divides_lane(size) && !decoder->is_wide) {
        TSI_WITH_CONSTANT_CELL(size, move_cells, *cells, decoder, DECODED);
    } else if (decoder) {
        move_cells(*cells, decoder, DECODED_ANY, 0);
    } else if (tsi_divides_lane(size)) {
        TSI_WITH_CONSTANT_CELL(size, move_exact, cells);
    } else if (size < 4) {
        move_cells(*cells, NULL, TWO_PIECES, 2);
    } else if (size < 8) {
        move_cells(*cells, NULL, TWO_PIECES, 4);
    } else if (size < 16) {
        move_cells(*cells, NULL, TWO_PIECES, 8);
    } else if (size <= TSI_WIDEST_VECTOR) {
        move_cells(*cells, NULL, TWO_PIECES, 16);
    } else {
        kernels->move(cells);
    }
}
