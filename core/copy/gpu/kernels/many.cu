/* Many small copies in one launch, each with its own layout and types. A block serves one copy. */
#include "item.cuh"

DEVICE int32_t find_copy(const tsi_many *job, uint32_t block) {
    int32_t low = 0;
    ROLLED for (int32_t high = job->copy_count; high - low > 1;) {
        const int32_t middle = (low + high) / 2;
        if (job->copies[middle].first_block <= block) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

DEVICE offsets locate_item(const tsi_many *job, tsi_small_copy copy, uint32_t item) {
    offsets at = {0, 0};
    if (copy.ndim == 0) {
        const bool in_chunks = copy.rule.action == TSI_MOVE_CHUNKS;
        at.source = (int64_t)item * (in_chunks ? TSI_CHUNK : size_of(copy.rule.from));
        at.destination = (int64_t)item * (in_chunks ? TSI_CHUNK : size_of(copy.rule.to));
    }
    ROLLED for (int32_t i = copy.first_axis; i < copy.first_axis + copy.ndim; i++) {
        const int64_t position = item % job->axes[i].extent;
        item /= job->axes[i].extent;
        at.source += position * job->axes[i].source;
        at.destination += position * job->axes[i].destination;
    }
    return at;
}

DEVICE void copy_item(const char *source, char *destination, tsi_item_rule rule) {
    if (rule.action == TSI_MOVE_CHUNKS) {
        *(chunk *)destination = *(const chunk *)source;
        return;
    }
    const uint64_t bits = load_item(source, rule);
    if (rule.action != TSI_CHECK) {
        store_item(destination, rule, convert_any_item(bits, rule));
    } else if (!tsi_range_holds(range_of(rule), decode_item(bits, rule))) {
        *(uint64_t *)destination = decode_item(bits, rule);
    }
}

DEVICE void copy_items(const tsi_many *job, tsi_small_copy copy, uint32_t block, uint32_t thread) {
    const int32_t first = (int32_t)(block - copy.first_block) * TSI_MANY_BLOCK_ITEMS;
    const int32_t end = least(first + TSI_MANY_BLOCK_ITEMS, (int32_t)copy.count);
    ROLLED for (int32_t item = first + (int32_t)thread; item < end; item += TSI_BLOCK_THREADS) {
        const offsets at = locate_item(job, copy, (uint32_t)item);
        copy_item(copy.source + at.source, copy.destination + at.destination, copy.rule);
    }
}

KERNEL(tsi_many, 6) {
    const tsi_small_copy copy = job->copies[find_copy(job, block)];
    EACH_THREAD(copy_items(job, copy, block, thread));
}
