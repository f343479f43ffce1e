#include "report/analysis/runs/diff.h"

#include <string.h>

#include "report/analysis/runs/line_match.h"

static void add_holding(struct site_change *site, enum side side, const struct holding *holding)
{
    site->bytes[side] += holding->bytes;
    site->buckets[side][holding->block.bucket] += holding->bytes;
}

/* A library's lines are taken together by function, which holds across its versions. */
static void add_inner(struct site_change *site, enum side side, const struct device_report *device,
                      const struct holding *holding)
{
    const struct frame *frame = call_site_of(device->origins, holding->block.stack).inner;
    if (!frame->file[0])
        return;
    struct site_change *found = NULL;
    ARRAY_FOREACH (inner, &site->inner) {
        const struct code_line *at = &inner->at[site_side(inner)];
        if (!strcmp(at->function, frame->function) &&
            !strcmp(basename(at->file), basename(frame->file)))
            found = inner;
    }
    found = found ?: ARRAY_PUSH(&site->inner);
    if (!found->exists[side])
        found->at[side] = code_line_of(device->source, frame);
    found->exists[side] = true;
    add_holding(found, side, holding);
}

COMPARATOR(by_change, struct site_change, COMPARE(distance(b->bytes[BEFORE], b->bytes[AFTER]),
                   distance(a->bytes[BEFORE], a->bytes[AFTER]))
               ?: COMPARE(b->bytes[AFTER], a->bytes[AFTER])
               ?: COMPARE(a->at[site_side(a)].line, b->at[site_side(b)].line))

static void choose_main_bucket(struct site_change *site)
{
    uint64_t changes[BUCKET_COUNT];
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        changes[bucket] = distance(site->buckets[BEFORE][bucket], site->buckets[AFTER][bucket]);
    enum bucket order[BUCKET_COUNT];
    buckets_by_size(changes, order);
    if (!changes[order[0]])
        buckets_by_size(site->buckets[AFTER], order);
    site->main_bucket = order[0];
}

static void add_sites(struct diff *diff, const struct program programs[SIDES])
{
    struct intern_table ids = {0};
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct device_report *device = diff->devices[side];
        ARRAY_FOREACH (holding, &device->usage->peak.holdings) {
            uint32_t lines[SIDES];
            lines[side] = programs[side].line_of_stack[holding->block.stack];
            lines[!side] = programs[side].lines.items[lines[side]].twin;
            struct site_change *site = ARRAY_AT(&diff->sites, intern(&ids, lines, sizeof lines).id);
            for (enum side each = BEFORE; each < SIDES; each++)
                if ((site->exists[each] = lines[each] != NO_LINE))
                    site->at[each] = programs[each].lines.items[lines[each]].code;
            add_holding(site, side, holding);
            add_inner(site, side, device, holding);
        }
    }
    intern_deinit(&ids);
    ARRAY_FOREACH (site, &diff->sites) {
        choose_main_bucket(site);
        ARRAY_FOREACH (inner, &site->inner)
            choose_main_bucket(inner);
        ARRAY_SORT(&site->inner, by_change);
    }
    ARRAY_SORT(&diff->sites, by_change);
}

static bool has_kind(const struct device_report *device, const char *kind)
{
    ARRAY_FOREACH (finding, &device->findings)
        if (!strcmp(finding->kind, kind))
            return true;
    return false;
}

struct diff diff_of(const struct device_report *before, const struct device_report *after)
{
    struct diff diff = {.devices = {before, after}};
    struct program programs[SIDES];
    for (enum side side = BEFORE; side < SIDES; side++) {
        program_init(&programs[side], diff.devices[side]);
        ARRAY_FOREACH (finding, &diff.devices[side]->findings)
            if (!has_kind(diff.devices[!side], finding->kind))
                *ARRAY_PUSH(&diff.only[side]) = finding;
    }
    programs_match(&programs[BEFORE], &programs[AFTER]);
    add_sites(&diff, programs);
    program_deinit(&programs[BEFORE]);
    program_deinit(&programs[AFTER]);
    return diff;
}

void diff_deinit(struct diff *diff)
{
    ARRAY_FOREACH (site, &diff->sites)
        ARRAY_FREE(&site->inner);
    ARRAY_FREE(&diff->sites);
    ARRAY_FREE(&diff->only[BEFORE]);
    ARRAY_FREE(&diff->only[AFTER]);
}
