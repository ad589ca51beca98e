/* Pixels of two to four channels split into planes, or planes joined into pixels. Shuffles could do
 * it a row at a time, but here one set of loads serves all channels. */
#include <string.h>

#include "copy/cpu/listing.h"

enum { REPAYING_BYTES = 1024 }; /* that repay working the places out */

typedef struct weaving {
    tsi_weave weave;
    tsi_listing listing;
} weaving;

static void weave_tile(const tsi_sweep *sweep, const void *method, const tsi_tile *tile) {
    const weaving *how = method;
    const tsi_cells pixels = tsi_listing_cells(&how->listing, tile);
    sweep->tuning.kernels->weave(&how->weave, &pixels);
}

/* Relates a lane of each plane to as many lanes of pixels. */
static void find_places(int64_t cell, tsi_weave *weave) {
    memset(weave->places, TSI_NO_BYTE, sizeof weave->places);
    for (int64_t channel = 0; channel < weave->channels; channel++) {
        for (int64_t in_plane = 0; in_plane < TSI_LANE; in_plane++) {
            const int64_t in_cell = in_plane & (cell - 1);
            const int64_t in_pixels =
                (in_plane - in_cell) * weave->channels + channel * cell + in_cell;
            const int64_t lane = in_pixels / TSI_LANE;
            if (weave->splits) {
                weave->places[channel][lane][in_plane] = (uint8_t)(in_pixels % TSI_LANE);
            } else {
                weave->places[lane][channel][in_pixels % TSI_LANE] = (uint8_t)in_plane;
            }
        }
    }
}

/* The pixels' channels may run either way in the source. */
static bool can_split(tsi_axis x, tsi_axis channels, int64_t cell) {
    return x.destination == cell && tsi_abs(channels.source) == cell &&
           x.source == channels.extent * cell;
}

static bool can_join(tsi_axis x, tsi_axis channels, int64_t cell) {
    return x.source == cell && channels.destination == cell &&
           x.destination == channels.extent * cell;
}

bool tsi_copy_channels(tsi_sweep *sweep) {
    const int64_t cell = sweep->cell;
    const int32_t last = sweep->ndim - 1;
    if (!sweep->tuning.kernels->weave || sweep->decoder || !tsi_divides_lane(cell) || last < 1 ||
        sweep->bytes < REPAYING_BYTES) {
        return false;
    }
    const bool splits = sweep->axes[last].extent > TSI_MOST_CHANNELS;
    const int32_t across =
        splits ? tsi_sweep_find_closer(sweep, last, sweep->axes[last].source) : last;
    const tsi_axis x = sweep->axes[splits ? last : last - 1];
    if (across < 0 || x.extent * cell < TSI_CACHE_LINE) {
        return false;
    }
    const tsi_axis channels = sweep->axes[across];
    if (channels.extent > TSI_MOST_CHANNELS ||
        !(splits ? can_split(x, channels, cell) : can_join(x, channels, cell))) {
        return false;
    }

    weaving how;
    how.weave.splits = splits;
    how.weave.channels = channels.extent;
    how.weave.apart = splits ? channels.destination : channels.source;
    if (splits && channels.source < 0) {
        sweep->source += (channels.extent - 1) * channels.source;
        sweep->destination += (channels.extent - 1) * channels.destination;
        how.weave.apart = -how.weave.apart;
    }
    find_places(cell, &how.weave);
    tsi_sweep_take(sweep, across);
    tsi_listing_make(sweep, cell, tsi_sweep_take(sweep, sweep->ndim - 1), &how.listing);
    const int64_t least = TSI_WIDEST_VECTOR / cell;
    tsi_listing_run(sweep, &how.listing, sweep->tuning.tile_bytes / cell, least, weave_tile, &how);
    return true;
}
