#include "copy/cpu/cells.h"

#include <string.h>

enum move {
    EXACT,       /* one piece */
    TWO_PIECES,  /* which overlap */
    MANY_PIECES, /* of which the last overlaps */
    DECODED,     /* one piece of one or two words */
    DECODED_ANY,
};

/* `piece` and `move` are constants, so each use of this becomes a few instructions. */
TSI_INLINE void move_cell(char *to, const char *from, int64_t size, const tsi_decoder *decoder,
                          int64_t piece, enum move move) {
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
        for (int64_t at = piece; move == MANY_PIECES && at < size - piece; at += piece) {
            memcpy(to + at, from + at, (size_t)piece);
        }
        if (move != EXACT) {
            memcpy(to + size - piece, from + size - piece, (size_t)piece);
        }
    }
}

TSI_INLINE void move_cells(const tsi_cells *given, int64_t piece, enum move move) {
    /* Locals, which the stores cannot alias. */
    const tsi_cells cells = *given;
    const tsi_decoder local = move == DECODED ? *cells.decoder : (tsi_decoder){0};
    const tsi_decoder *decoder = move == DECODED ? &local : cells.decoder;
    for (int64_t y = 0; y < cells.y.extent; y++) {
        const char *from = cells.source + y * cells.y.source;
        char *to = cells.destination + y * cells.y.destination;
        int64_t x = 0;
        for (; cells.offsets && x < cells.x.extent; x++) {
            move_cell(to + cells.offsets[x][1], from + cells.offsets[x][0], cells.size, decoder,
                      piece, move);
        }
        for (; move == EXACT && x + 4 <= cells.x.extent; x += 4) {
#pragma GCC unroll 4
            for (int64_t i = 0; i < 4; i++) {
                move_cell(to + (x + i) * cells.x.destination, from + (x + i) * cells.x.source,
                          cells.size, decoder, piece, move);
            }
        }
        for (; x < cells.x.extent; x++) {
            move_cell(to + x * cells.x.destination, from + x * cells.x.source, cells.size, decoder,
                      piece, move);
        }
    }
}

TSI_INLINE void move_exact(const tsi_cells *cells, enum move move) {
    switch (cells->size) {
    case 1:
        move_cells(cells, 1, move);
        break;
    case 2:
        move_cells(cells, 2, move);
        break;
    case 4:
        move_cells(cells, 4, move);
        break;
    case 8:
        move_cells(cells, 8, move);
        break;
    default:
        move_cells(cells, 16, move);
    }
}

void tsi_cells_move(const tsi_cells *cells) {
    const int64_t size = cells->size;
    const bool exact = size <= 16 && (size & (size - 1)) == 0;
    if (cells->decoder) {
        if (exact && !cells->decoder->is_wide) {
            move_exact(cells, DECODED);
        } else {
            move_cells(cells, 0, DECODED_ANY);
        }
    } else if (exact) {
        move_exact(cells, EXACT);
    } else if (size < 4) {
        move_cells(cells, 2, TWO_PIECES);
    } else if (size < 8) {
        move_cells(cells, 4, TWO_PIECES);
    } else if (size < 16) {
        move_cells(cells, 8, TWO_PIECES);
    } else if (size <= 32) {
        move_cells(cells, 16, TWO_PIECES);
    } else {
        move_cells(cells, 32, MANY_PIECES);
    }
}
