#include "report/analysis/device/device_memory.h"
#include "report/analysis/device/pinned.h"
#include "report/base/size.h"
#include "report/view/text/text.h"
#include "report/view/wording.h"

/* A line with less than this share of the pinned memory is left out. */
#define PINNED_SHARE 20
#define LABEL_COLUMNS 26
#define AMOUNT_COLUMNS 9
#define NOTE_COLUMN (2 + LABEL_COLUMNS + AMOUNT_COLUMNS + 2)

static void start_row(struct screen *screen, const char *label)
{
    screen_pad(screen, 2);
    screen_cell(screen, STYLE_PLAIN, LABEL_COLUMNS, label);
}

static void end_row(struct screen *screen, const char *note)
{
    if (note[0])
        screen_pad(screen, NOTE_COLUMN);
    screen_line(screen, STYLE_DIM, "%s", note);
}

static void row(struct screen *screen, struct unit unit, const char *label, uint64_t bytes,
                const char *note)
{
    start_row(screen, label);
    screen_amount(screen, STYLE_PLAIN, AMOUNT_COLUMNS, unit, bytes);
    end_row(screen, note);
}

static void owner_row(struct screen *screen, struct unit unit, const struct device_memory *memory,
                      const struct owner *owner)
{
    AUTO_FREE char *label = xasprintf("%s%s", owner->taker.name,
                                      owner->is_pool         ? ", a pool"
                                      : !owner->is_allocator ? ""
                                      : memory->most_asleep  ? ", resident"
                                                             : ", reserved");
    AUTO_FREE char *highest =
        owner->peak > owner->bytes ? xasprintf("at most %s  ", SIZE(owner->peak)) : xstrdup("");
    AUTO_FREE char *note =
        xasprintf("%s%s", highest, owner->is_allocator ? "" : LINE(&owner->location.at));
    row(screen, unit, label, owner->bytes, note);
}

static const char *remainder_note(const struct device_report *device)
{
    const struct device_memory *memory = device->memory;
    const struct device_parts *parts = &memory->parts;
    if (device->info->is_system_memory && !parts->process_is_known)
        return parts->context_is_known ? "kernels; the system's growth"
                                       : "the context, kernels, the system";
    if (!parts->others_are_known)
        return "the context, kernels, other processes";
    if (!parts->context_is_known)
        return "the context, kernels, local memory";
    if (!parts->process_is_known)
        return "kernels; other processes' growth";
    return memory->kinds[MEMORY_STREAM_ORDERED].peak ? "kernels, the cache of CUDA's pools"
                                                     : "kernels, local memory";
}

static void reading_rows(struct screen *screen, struct unit unit,
                         const struct device_report *device)
{
    const struct device_parts *parts = &device->memory->parts;
    start_row(screen, parts->reading_is_fresh ? "unattributed" : "unattributed (estimated)");
    if (parts->unattributed < 0)
        screen_difference(screen, AMOUNT_COLUMNS, unit, 0, -(uint64_t)parts->unattributed);
    else
        screen_amount(screen, STYLE_PLAIN, AMOUNT_COLUMNS, unit, (uint64_t)parts->unattributed);
    end_row(screen, remainder_note(device));
    if (parts->other_processes)
        row(screen, unit, "other processes", parts->other_processes,
            parts->process_is_known ? "" : "estimated: as at the start");
    if (parts->system)
        row(screen, unit, "the system", parts->system,
            parts->process_is_known ? "page cache, other processes" : "estimated: as at the start");
    AUTO_FREE char *of_total = xasprintf("of %s", SIZE(device->info->total_bytes));
    row(screen, unit, "free", parts->free, of_total);
}

static void apart_line(struct screen *screen, const struct kind_usage *usage, const char *what)
{
    if (!usage->peak)
        return;
    screen_pad(screen, 2);
    screen_wrap(screen, STYLE_PLAIN, 4, "Apart from these: up to %s of %s (%s).", SIZE(usage->peak),
                what, LINE(&usage->location.at));
}

static void pinned_lines(struct screen *screen, const struct pinned_memory *pinned)
{
    if (!pinned || pinned->bytes < pinned->requested + MIB)
        return;
    ARRAY_FOREACH (line, &pinned->lines)
        if (line->bytes >= pinned->bytes / PINNED_SHARE)
            screen_line(screen, STYLE_DIM, "    %s for %s asked, at %s", SIZE(line->bytes),
                        SIZE(line->requested), LINE(&line->location.at));
}

void text_device_memory(struct screen *screen, const struct device_report *device)
{
    const struct device_memory *memory = device->memory;
    if (!memory || (!memory->parts.has_reading && !memory->owners.count))
        return;
    const struct device_parts *parts = &memory->parts;
    struct unit unit = unit_for(parts_process(parts) + parts->other_processes + parts->system);
    screen_heading(screen, "THE WHOLE GPU %s",
                   memory->at_failure ? "AT FAILURE" : "AT ITS FULLEST");
    screen_pad(screen, 2 + LABEL_COLUMNS + 2);
    screen_line(screen, STYLE_PLAIN, "%*s", AMOUNT_COLUMNS - 2, unit.name);
    ARRAY_FOREACH (owner, &memory->owners)
        owner_row(screen, unit, memory, owner);
    if (parts->context)
        row(screen, unit, "context", parts->context, parts->process_is_known ? "" : "estimated");
    if (parts->has_reading)
        reading_rows(screen, unit, device);
    apart_line(
        screen,
        &(struct kind_usage){.peak = memory->most_asleep, .location = memory->sleep_location},
        "reserved memory that is asleep, with no pages on the GPU");
    apart_line(screen, &memory->kinds[MEMORY_PINNED_HOST], "pinned host memory");
    pinned_lines(screen, device->pinned);
    apart_line(screen, &memory->kinds[MEMORY_MANAGED], "managed memory, on the GPU or off it");
    if (memory->kinds[MEMORY_ARRAY].peak || memory->kinds[MEMORY_GRAPH].peak)
        screen_line(screen, STYLE_DIM,
                    "  Arrays and graphs' nodes are estimated from their sizes.");
}
