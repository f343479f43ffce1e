#include "report/analysis/theory/at_peak.h"

#include "report/base/size.h"

#define SLIGHT_PERCENT 3
#define MOST_REASONS 3

const char *theory_source_name(enum theory_source source)
{
    return (const char *[]){NULL, "tensors", "formula"}[source];
}

static uint64_t scaled(const struct theory_line *line, const uint64_t *due, enum bucket bucket)
{
    return estimate_bytes(line->scale[bucket] * (double)due[bucket]);
}

uint64_t line_total(const struct theory_line *line, const uint64_t due[BUCKET_COUNT])
{
    uint64_t total = 0;
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        total += scaled(line, due, bucket);
    return total;
}

static void fill_peak(struct theory_line *line)
{
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        line->at_peak[bucket] = scaled(line, line->due, bucket);
    line->total_at_peak = line_total(line, line->due);
}

void line_from_tensors(struct theory_line *line)
{
    line->source = THEORY_TENSORS;
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        line->scale[bucket] = 1;
    fill_peak(line);
}

void line_from_formula(struct theory_line *line, const struct estimate *estimate)
{
    /* The rest is the kernels' own scratch, or comes from the script and not from the model. */
    static const enum bucket described[] = {BUCKET_PARAMETER,   BUCKET_GRADIENT,   BUCKET_OPTIMIZER,
                                            BUCKET_WEIGHT_CAST, BUCKET_ACTIVATION, BUCKET_OUTPUT};
    line_from_tensors(line);
    line->source = THEORY_FORMULA;
    for (size_t i = 0; i < COUNT_OF(described); i++) {
        enum bucket bucket = described[i];
        bool needs_shapes = bucket == BUCKET_ACTIVATION || bucket == BUCKET_OUTPUT;
        if (line->most_due[bucket] && (!needs_shapes || job_has_activations(&estimate->job)))
            line->scale[bucket] =
                (double)estimate->largest[bucket] / (double)line->most_due[bucket];
    }
    fill_peak(line);
}

bool totals_agree(uint64_t total, uint64_t other)
{
    return (double)distance(total, other) * 100 <= (double)total * SLIGHT_PERCENT;
}

struct reason {
    uint64_t bytes;
    char *text;
};

COMPARATOR(by_bytes, struct reason, COMPARE(b->bytes, a->bytes))

static char *word_surplus(enum bucket bucket, uint64_t bytes)
{
    if (bucket == BUCKET_OTHER)
        return xasprintf("%s that has no known part in a step", SIZE(bytes));
    if (bucket == BUCKET_PARAMETER)
        return xasprintf("%s of weights of a model that another has replaced", SIZE(bytes));
    return xasprintf("%s of %s kept from earlier steps", SIZE(bytes), bucket_name(bucket));
}

void line_explain(struct theory_line *line, const struct level_mark *peak)
{
    if (!line->source || totals_agree(peak->allocated, line->total_at_peak))
        return;
    ARRAY(struct reason) reasons = {0};
    uint64_t rounding = 0;
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++) {
        /* What no event showed is in `other` too. */
        uint64_t held = bucket == BUCKET_OTHER ? peak->buckets[bucket] : line->logical[bucket];
        uint64_t due = line->due[bucket], surplus = less_or_zero(held, due);
        uint64_t off = distance(due, line->at_peak[bucket]);
        rounding += less_or_zero(peak->buckets[bucket], held);
        *ARRAY_PUSH(&reasons) = (struct reason){surplus, word_surplus(bucket, surplus)};
        *ARRAY_PUSH(&reasons) = (struct reason){
            off, xasprintf("%s %s %s than the formula has", SIZE(off),
                           due > line->at_peak[bucket] ? "more" : "less", bucket_name(bucket))};
    }
    *ARRAY_PUSH(&reasons) =
        (struct reason){rounding, xasprintf("%s of the allocator's rounding", SIZE(rounding))};
    ARRAY_SORT(&reasons, by_bytes);

    size_t size = 0;
    FILE *out = xopen_memstream(&line->difference, &size);
    fprintf(out, "The peak is %s %s theory", SIZE(distance(peak->allocated, line->total_at_peak)),
            peak->allocated > line->total_at_peak ? "above" : "below");
    for (size_t i = 0; i < MOST_REASONS && reasons.items[i].bytes > reasons.items[0].bytes / 10;
         i++)
        fprintf(out, "%s %s", i ? ";" : ":", reasons.items[i].text);
    fputc('.', out);
    fclose(out);
    ARRAY_FOREACH (reason, &reasons)
        free(reason->text);
    ARRAY_FREE(&reasons);
}
