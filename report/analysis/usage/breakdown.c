#include "report/analysis/usage/breakdown.h"

#include <string.h>

#include "report/base/size.h"

#define MOST_SITES 100
#define MOST_INNER_SITES 20

/* Sums by key. Holdings come largest first, so a share keeps the stack of its largest. */
struct tally {
    struct intern_table keys;
    share_list shares;
};

static void share_add(struct share *share, const struct holding *holding)
{
    if (!share->blocks)
        share->stack = holding->block.stack;
    share->bytes += holding->bytes;
    share->blocks += holding->count;
    share->buckets[holding->block.bucket] += holding->bytes;
    if (share->buckets[holding->block.bucket] > share->buckets[share->main_bucket])
        share->main_bucket = holding->block.bucket;
}

static struct share *tally_add(struct tally *tally, const void *key, size_t size,
                               const struct holding *holding)
{
    struct share *share = ARRAY_AT(&tally->shares, intern(&tally->keys, key, size).id);
    share_add(share, holding);
    return share;
}

COMPARATOR(by_bytes, struct share, COMPARE(b->bytes, a->bytes) ?: COMPARE(a->stack, b->stack))

static share_list tally_finish(struct tally *tally)
{
    intern_deinit(&tally->keys);
    ARRAY_SORT(&tally->shares, by_bytes);
    return tally->shares;
}

/* A lambda or a comprehension is part of the line that it stands on. */
static struct line_key site_key(const struct frame *frame)
{
    return (struct line_key){frame->file, frame->is_python ? NULL : frame->function, frame->line};
}

static void add_inner_sites(site_list *sites, const struct device_report *device,
                            const struct moment *moment)
{
    struct intern_table numbers = {0};
    ARRAY_FOREACH (site, sites) {
        struct line_key key = site_key(call_site_of(device->origins, site->share.stack).line);
        intern(&numbers, &key, sizeof key);
    }
    AUTO_FREE struct tally *tallies = xcalloc(sites->count, sizeof *tallies);
    ARRAY_FOREACH (holding, &moment->holdings) {
        struct call_site call = call_site_of(device->origins, holding->block.stack);
        struct line_key line = site_key(call.line), inner = site_key(call.inner);
        uint32_t number = 0;
        if (inner.file[0] && intern_find(&numbers, &line, sizeof line, &number))
            tally_add(&tallies[number], &inner, sizeof inner, holding);
    }
    intern_deinit(&numbers);
    for (size_t number = 0; number < sites->count; number++) {
        share_list shares = tally_finish(&tallies[number]);
        for (size_t i = 0; i < shares.count && i < MOST_INNER_SITES; i++) {
            const struct frame *frame = call_site_of(device->origins, shares.items[i].stack).inner;
            *ARRAY_PUSH(&sites->items[number].inner) =
                (struct site){.share = shares.items[i], .at = code_line_of(device->source, frame)};
        }
        ARRAY_FREE(&shares);
    }
}

site_list sites_at(const struct device_report *device, const struct moment *moment, size_t most)
{
    struct tally tally = {0};
    ARRAY_FOREACH (holding, &moment->holdings) {
        struct line_key key = site_key(call_site_of(device->origins, holding->block.stack).line);
        tally_add(&tally, &key, sizeof key, holding);
    }
    share_list shares = tally_finish(&tally);
    site_list sites = {0};
    for (size_t i = 0; i < shares.count && i < most; i++) {
        struct site *site = ARRAY_PUSH(&sites);
        site->share = shares.items[i];
        site->at =
            code_line_of(device->source, call_site_of(device->origins, site->share.stack).line);
    }
    add_inner_sites(&sites, device, moment);
    ARRAY_FREE(&shares);
    return sites;
}

void sites_free(site_list *sites)
{
    ARRAY_FOREACH (site, sites)
        ARRAY_FREE(&site->inner);
    ARRAY_FREE(sites);
}

/* The allocator changes its ways at 1 MiB and at 10 MiB. */
static void sum_size_classes(struct breakdown *breakdown, const struct moment *moment)
{
    static const struct size_class classes[SIZE_CLASS_COUNT] = {
        {.name = "up to 4 KiB", .up_to = 4 * KIB},     {.name = "up to 64 KiB", .up_to = 64 * KIB},
        {.name = "up to 1 MiB", .up_to = MIB},         {.name = "up to 10 MiB", .up_to = 10 * MIB},
        {.name = "up to 100 MiB", .up_to = 100 * MIB}, {.name = "up to 1 GiB", .up_to = GIB},
        {.name = "over 1 GiB", .up_to = UINT64_MAX},
    };
    memcpy(breakdown->size_classes, classes, sizeof classes);
    ARRAY_FOREACH (holding, &moment->holdings) {
        struct size_class *size_class = breakdown->size_classes;
        while (holding->block.bytes > size_class->up_to)
            size_class++;
        share_add(&size_class->share, holding);
    }
}

static const char *module_class(const struct origin *origin)
{
    return origin->module_class;
}

static const char *operator_name(const struct origin *origin)
{
    return origin->operator_name;
}

static share_list sum_forward(const struct device_report *device, const struct moment *moment,
                              const char *(*name_of)(const struct origin *))
{
    struct tally tally = {0};
    ARRAY_FOREACH (holding, &moment->holdings) {
        enum bucket bucket = holding->block.bucket;
        if (bucket != BUCKET_ACTIVATION && bucket != BUCKET_WEIGHT_CAST && bucket != BUCKET_OUTPUT)
            continue;
        const char *name = name_of(origin_of(device->origins, holding->block.stack));
        name = name[0] ? name : "unknown";
        tally_add(&tally, name, strlen(name), holding)->name = name;
    }
    return tally_finish(&tally);
}

static void finish(void *state, struct device_report *device)
{
    struct breakdown *breakdown = device->breakdown = state;
    const struct usage *usage = device->usage;
    breakdown->sites = sites_at(device, &usage->peak, MOST_SITES);
    sum_size_classes(breakdown, &usage->peak);
    enum bucket order[BUCKET_COUNT];
    buckets_by_size(usage->peak.mark.buckets, order);
    enum bucket largest = breakdown->largest = order[0];
    ARRAY_FOREACH (site, &breakdown->sites)
        if (!breakdown->main_site ||
            site->share.buckets[largest] > breakdown->main_site->share.buckets[largest])
            breakdown->main_site = site;
    breakdown->forward = usage->forward.reached ? &usage->forward : &usage->peak;
    breakdown->by_layer_kind = sum_forward(device, breakdown->forward, origin_layer_kind);
    breakdown->by_module = sum_forward(device, breakdown->forward, module_class);
    breakdown->by_operator = sum_forward(device, breakdown->forward, operator_name);
}

static void release(struct device_report *device)
{
    sites_free(&device->breakdown->sites);
    ARRAY_FREE(&device->breakdown->by_layer_kind);
    ARRAY_FREE(&device->breakdown->by_module);
    ARRAY_FREE(&device->breakdown->by_operator);
}

const struct analysis breakdown_analysis = {sizeof(struct breakdown), NULL, NULL, finish, release};
