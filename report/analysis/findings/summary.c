#include "report/analysis/findings/summary.h"

static void *start(struct device_report *device)
{
    return device->model.totals.allocated.bytes ? xcalloc(1, sizeof(struct summary)) : NULL;
}

static void finish(void *state, struct device_report *device)
{
    struct summary *summary = device->summary = state;
    const struct level_mark *peak = &device->usage->peak.mark;
    enum bucket order[BUCKET_COUNT];
    buckets_by_size(peak->buckets, order);
    enum bucket largest = summary->largest = order[0];
    if (peak->allocated)
        summary->percent =
            (unsigned)(100.0 * (double)peak->buckets[largest] / (double)peak->allocated + 0.5);
    ARRAY_FOREACH (site, &device->breakdown->sites)
        if (!summary->site || site->share.buckets[largest] > summary->site->share.buckets[largest])
            summary->site = site;
    summary->cached = peak->reserved > peak->allocated ? peak->reserved - peak->allocated : 0;
}

static void release(struct device_report *device)
{
    free(device->summary);
}

const struct analysis summary_analysis = {start, NULL, finish, release};
