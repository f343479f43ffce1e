/* The settings by which vLLM's worker sizes its KV cache. */
#include "preload/torch/inventory/listing.h"

static void add_attributes(struct inventory_draft *inventory, const char *object,
                           const char *const *names)
{
    for (; *names; names++) {
        const char *value = python_attribute(object, *names);
        if (value && !python_is_none(value))
            inventory_add_plain(inventory, 0, *names, value);
    }
}

#define ADD_ATTRIBUTES(inventory, object, ...)                                                     \
    add_attributes(inventory, object, (const char *const[]){__VA_ARGS__, NULL})

static void add_worker(struct walk *walk, const char *worker, void *data)
{
    struct inventory_draft *inventory = data;
    const char *runner = python_attribute(worker, "model_runner");
    const char *layout = python_attribute(runner, "kv_cache_config");
    char path[PATH_SIZE];
    if (!runner || !walk_path(walk, worker, path, sizeof path))
        return;
    inventory_add_object(inventory, TRACE_OBJECT_SERVER, path, worker, 0);
    ADD_ATTRIBUTES(inventory, worker, "requested_memory");
    ADD_ATTRIBUTES(inventory, python_attribute(worker, "cache_config"), "gpu_memory_utilization",
                   "block_size", "kv_cache_memory_bytes", "num_gpu_blocks_override",
                   "enable_extensible_kv_cache");
    ADD_ATTRIBUTES(inventory, python_attribute(runner, "extensible_kv_cache"), "bytes_per_block",
                   "reserved_headroom_bytes", "torch_reserve_growth_bytes");
    ADD_ATTRIBUTES(inventory, layout, "num_blocks");
    inventory_add_value(
        inventory, 0, "kv_cache_groups", TRACE_VALUE_INTEGER,
        trace_zigzag((int64_t)python_length(python_attribute(layout, "kv_cache_groups"))));
}

void list_server(struct listing *listing)
{
    walk_each(listing->walk, "vllm.", "WorkerBase", add_worker, &listing->inventory);
}
