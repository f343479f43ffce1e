#include "report/analysis/advice/xla.h"

#include <string.h>

#include "report/analysis/advice/baseline.h"
#include "report/analysis/usage/usage.h"

/* A change is offered if it acts on one part in so many of the peak. */
#define LEAST_SHARE 5

#define ONE_BLOCK "XLA would plan its block of temporaries anew"
#define REORDERED "TensorFlow decides when to recompute"

/* Keras runs whole layers in 16 bits, but normalises in 32. */
static double share_left(const struct baseline *baseline, const struct sample_block *block,
                         enum change change)
{
    const struct sample *sample = baseline->sample;
    if (change == CHANGE_COUNT || !(marks_of(baseline, block) & MARK_OF_BATCH))
        return 1;
    if (change != CHANGE_MIXED_PRECISION)
        return (double)part_of_batch(baseline->batch, 2) / (double)baseline->batch;
    enum dtype dtype = block_shape(sample, block)->dtype;
    bool halves = (dtype == DTYPE_FP32 || dtype == DTYPE_UNKNOWN) &&
                  block->bucket != BUCKET_INPUT &&
                  !(block_origin(sample, block)->evidence & (SEEN_NORM | SEEN_LOSS));
    return halves ? 0.5 : 1;
}

/* CHANGE_COUNT is no change. */
static uint64_t peak_with(const struct baseline *baseline, enum change change)
{
    const struct sample *sample = baseline->sample;
    AUTO_FREE double *rise = xcalloc((size_t)sample->end + 1, sizeof *rise);
    ARRAY_FOREACH (block, &sample->blocks) {
        double bytes = (double)block->bytes * share_left(baseline, block, change);
        rise[MIN(block->born, sample->end)] += bytes;
        if (block->dies <= sample->end)
            rise[block->dies] -= bytes;
    }
    double live = 0, peak = 0;
    for (uint32_t time = 0; time <= sample->end; time++) {
        live += rise[time];
        peak = MAX(peak, live);
    }
    /* The accumulators, and the 16-bit copies of the weights. */
    const struct traits *traits = baseline->traits;
    uint64_t added = change == CHANGE_ACCUMULATION      ? traits->trained_bytes
                     : change == CHANGE_MIXED_PRECISION ? traits->parameter_bytes / 2
                                                        : 0;
    return estimate_bytes(peak) + added;
}

static uint64_t most_of(const struct sample *sample, enum verdict verdict)
{
    uint64_t most = 0;
    ARRAY_FOREACH (block, &sample->blocks)
        most = block->verdict == verdict ? MAX(most, block->bytes) : most;
    return most;
}

static bool has_batch_norm(const struct catalog *catalog)
{
    ARRAY_FOREACH (frame, &catalog->frames)
        if (strstr(frame->self_class, "BatchNorm"))
            return true;
    return false;
}

static void offer(struct advice_report *report, const struct baseline *baseline,
                  const struct subject *subject, enum change change, const char *doubt)
{
    struct remedy remedy = remedy_of(subject, change, change == CHANGE_MIXED_PRECISION ? 1 : 2);
    remedy.withheld = doubt;
    if (doubt) {
        *ARRAY_PUSH(&report->withheld) = remedy;
        return;
    }
    remedy.peak = peak_with(baseline, change);
    remedy.helps = remedy.peak < report->peak - report->peak / LEAST_SAVING;
    *ARRAY_PUSH(&report->remedies) = remedy;
}

bool xla_advise(struct advice_report *report, const struct device_report *device)
{
    const struct sample *sample = &device->theory->sample;
    const struct traits *traits = &device->theory->traits;
    if (!traits->trains || !sample->blocks.count)
        return false;
    struct baseline baseline;
    baseline_init(&baseline, device);
    *report = (struct advice_report){sample->step, peak_with(&baseline, CHANGE_COUNT),
                                     .partial = !sample->whole};
    uint64_t evidence = device->model.evidence, least = report->peak / LEAST_SHARE;
    struct subject subject = {.evidence = evidence,
                              .batch = baseline.batch,
                              .mixes_samples = has_batch_norm(sample->catalog)};
    bool is_compiled = most_of(sample, VERDICT_COMPILED_BLOCK) > least;
    const char *doubt = is_compiled ? ONE_BLOCK : NULL;
    bool saves_much = is_compiled || device->usage->bucket_peaks[BUCKET_ACTIVATION] > least;
    /* JAX's program does not tell which of these it has already. */
    bool is_keras = evidence & SEEN_TENSORFLOW;
    if (saves_much && baseline.batch > 1)
        offer(report, &baseline, &subject, CHANGE_ACCUMULATION, doubt);
    if (is_keras && saves_much && baseline.batch > 1 && !(evidence & SEEN_MIRRORED))
        offer(report, &baseline, &subject, CHANGE_DATA_PARALLEL, doubt);
    if (is_keras && saves_much && traits->job.precision == PRECISION_FP32)
        offer(report, &baseline, &subject, CHANGE_MIXED_PRECISION, doubt);
    if (is_keras && saves_much && !traits->job.checkpointing)
        offer(report, &baseline, &subject, CHANGE_CHECKPOINTING, doubt ?: REORDERED);
    baseline_deinit(&baseline);
    return true;
}
