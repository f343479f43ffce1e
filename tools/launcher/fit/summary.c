#include "tools/launcher/fit/summary.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "report/base/size.h"
#include "report/view/doubts.h"
#include "report/view/json/json.h"
#include "report/view/text/screen.h"

#define ERROR_LINES 40
#define BAR_WIDTH 30
/* A bucket below this fraction of the GPU gets no row. */
#define SMALLEST_SHARE 2000

static const char *const outcome_names[] = {
    [OUTCOME_ENDED] = "ended",   [OUTCOME_REPEATS] = "repeats",
    [OUTCOME_SO_FAR] = "varies", [OUTCOME_OUT_OF_MEMORY] = "out_of_memory",
    [OUTCOME_FAILED] = "failed",
};

static const char *const limit_names[] = {
    [LIMIT_MEMORY] = "memory", [LIMIT_ERROR] = "error",   [LIMIT_MAX] = "max",
    [LIMIT_NONE] = "nothing",  [LIMIT_NO_GPU] = "no_gpu",
};

static void start_progress_line(const struct probe *probe)
{
    fprintf(stderr, "%s{} = %-8" PRIu64 " %4.0f s  ", isatty(STDERR_FILENO) ? "\r\033[K" : "",
            probe->plan.value, probe->seconds);
}

void summary_show_running(const struct probe *probe)
{
    if (!isatty(STDERR_FILENO))
        return;
    start_progress_line(probe);
    if (probe->seen.devices)
        fprintf(stderr, "step %" PRIu32 ", peak %s", probe->seen.steps + 1,
                SIZE(probe->seen.fullest.peak_allocated));
    else
        fputs("starting", stderr);
}

void summary_show_finished(const struct probe *probe)
{
    const struct observation *seen = &probe->seen;
    start_progress_line(probe);
    if (probe->outcome == OUTCOME_FAILED)
        fprintf(stderr, "failed with status %d\n", probe->status);
    else if (probe->outcome == OUTCOME_OUT_OF_MEMORY && seen->refused_in)
        fprintf(stderr, "out of memory in step %" PRIu32 "\n", seen->refused_in);
    else if (probe->outcome == OUTCOME_OUT_OF_MEMORY)
        fputs("out of memory before the first step\n", stderr);
    else if (!seen->devices)
        fputs("used no GPU\n", stderr);
    else
        fprintf(stderr, "fits: peak %s, %s %" PRIu32 " steps\n", SIZE(seen->fullest.peak_allocated),
                probe->outcome == OUTCOME_ENDED ? "ended after" : "stopped after", seen->steps);
}

static void print_verdict(struct screen *screen, const struct fit_loop *loop, const char *gpu)
{
    uint64_t best = loop->best ? loop->best->plan.value : 0;
    uint64_t next = loop->next ? loop->next->plan.value : 0;
    bool is_unsure = doubts_may_hide_need(&loop->doubts);
    const char *fits = is_unsure ? "MAY FIT" : "FITS";
    int style = is_unsure ? STYLE_WARNING : STYLE_GOOD;
    if (loop->limit == LIMIT_NO_GPU)
        screen_wrap(screen, STYLE_BAD, 0,
                    "NO ANSWER: the command allocated no GPU memory. On a machine without a GPU, "
                    "add --simulate GPU.");
    else if (loop->limit == LIMIT_NONE)
        screen_wrap(screen, STYLE_BAD, 0,
                    "NO ANSWER: memory has stopped depending on {}, and %" PRIu64
                    " still fits on %s. Does the script use the value?",
                    best, gpu);
    else if (loop->limit == LIMIT_MAX)
        screen_wrap(screen, style, 0, "%" PRIu64 " %s on %s, and --max allows no more.", best, fits,
                    gpu);
    else if (loop->limit == LIMIT_MEMORY && best)
        screen_wrap(screen, style, 0, "%" PRIu64 " %s on %s, and %" PRIu64 " runs out of memory.",
                    best, fits, gpu, next);
    else if (loop->limit == LIMIT_MEMORY)
        screen_wrap(screen, STYLE_BAD, 0,
                    "NOTHING FITS on %s: even %" PRIu64 " runs out of memory.", gpu, next);
    else if (best)
        screen_wrap(screen, STYLE_WARNING, 0,
                    "%" PRIu64 " %s on %s. With %" PRIu64
                    " the command fails, but not for lack of GPU memory.",
                    best, fits, gpu, next);
    else
        screen_wrap(screen, STYLE_BAD, 0,
                    "NO ANSWER: with %" PRIu64
                    " the command fails, but not for lack of GPU memory. "
                    "If it needs other values, see --min and --multiple.",
                    next);
}

static void print_row(struct screen *screen, int style, const char *name, uint64_t bytes,
                      uint64_t total)
{
    screen_put(screen, STYLE_PLAIN, "  %-22s", name);
    screen_amount(screen, STYLE_PLAIN, 10, unit_for(total), bytes);
    screen_put(screen, STYLE_PLAIN, "  ");
    screen_bar(screen, style, BAR_WIDTH, bytes, total);
    screen_newline(screen);
}

static void print_footprint(struct screen *screen, const struct probe *probe, uint64_t margin)
{
    const struct footprint *use = &probe->seen.fullest;
    screen_heading(screen, "AT THE PEAK WITH %" PRIu64, probe->plan.value);
    screen_pad(screen, 24);
    screen_put(screen, STYLE_BOLD, "%10s", unit_for(use->total).name);
    if (probe->seen.devices > 1 && use->rank >= 0)
        screen_put(screen, STYLE_PLAIN, "  on the fullest: rank %d, GPU %d", use->rank,
                   use->device);
    else if (probe->seen.devices > 1)
        screen_put(screen, STYLE_PLAIN, "  on the fullest: GPU %d", use->device);
    screen_newline(screen);
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++) {
        if (use->at_peak[bucket] > use->total / SMALLEST_SHARE)
            print_row(screen, STYLE_BUCKET + bucket, bucket_name(bucket), use->at_peak[bucket],
                      use->total);
    }
    if (!use->total)
        return;
    print_row(screen, STYLE_DIM, "outside the allocator", use->total - use->usable, use->total);
    print_row(screen, STYLE_DIM, "cached or free", less_or_zero(use->usable, use->peak_allocated),
              use->total);
    if (margin)
        print_row(screen, STYLE_DIM, "margin", margin, use->total);
}

static void print_margin(struct screen *screen, const struct footprint *use, uint64_t margin)
{
    uint64_t usual = fit_usual_margin(use->total + margin);
    if (margin)
        screen_wrap(screen, STYLE_PLAIN, 0,
                    "A margin of %s was kept from every run, as a real GPU may need more than the "
                    "simulated one. --margin 0 gives it to them.",
                    SIZE(margin));
    else if (use->simulated && less_or_zero(use->usable, use->peak_allocated) < usual)
        screen_wrap(screen, STYLE_PLAIN, 0,
                    "No margin was kept, and a real GPU may need up to %s more: see --margin.",
                    SIZE(usual));
}

static void print_headroom(struct screen *screen, const struct probe *best, uint64_t margin)
{
    const struct footprint *use = &best->seen.fullest;
    uint64_t headroom = less_or_zero(use->usable, use->peak_allocated) + margin;
    if (use->total)
        screen_wrap(screen, STYLE_PLAIN, 0, "Headroom: %s of %s, with %s never even reserved.",
                    SIZE(headroom), SIZE(use->total + margin),
                    SIZE(less_or_zero(use->usable, use->peak_reserved) + margin));
    if (best->outcome == OUTCOME_SO_FAR)
        screen_wrap(screen, STYLE_WARNING, 0,
                    "Its %" PRIu32 " steps did not repeat, so a later one may need more. "
                    "Use --steps or --full to see further.",
                    best->seen.steps);
    if (use->growth)
        screen_wrap(screen, STYLE_WARNING, 0,
                    "Memory grows by %s a step, which uses up the headroom in about %" PRIu64
                    " more. vramtrace-report names the line that leaks.",
                    SIZE(use->growth), headroom / use->growth);
}

/* The run whose memory the answer shows: the largest that fits, else the one that got furthest. */
static const struct probe *shown_probe(const struct fit_loop *loop)
{
    const struct probe *probe =
        loop->limit == LIMIT_MEMORY && !loop->best ? loop->next : loop->best;
    return probe && probe->seen.devices ? probe : NULL;
}

static bool is_simulated(const struct fit_loop *loop, const struct fit_options *options)
{
    const struct probe *probe = shown_probe(loop);
    return options->run.gpu || (probe && probe->seen.fullest.simulated);
}

void summary_print_text(const struct fit_loop *loop, const struct fit_options *options)
{
    struct screen screen = screen_on(stdout);
    AUTO_FREE char *gpu =
        is_simulated(loop, options)
            ? xasprintf("a simulated %s", options->run.gpu ? options->run.gpu->name : "GPU")
            : xstrdup("this GPU");
    const struct probe *shown = shown_probe(loop);
    print_verdict(&screen, loop, gpu);
    text_doubts(&screen, &loop->doubts);
    if (!shown)
        return;
    if (shown == loop->best)
        print_headroom(&screen, shown, options->margin);
    print_margin(&screen, &shown->seen.fullest, options->margin);
    print_footprint(&screen, shown, options->margin);
}

static json_t *json_run(const struct probe *probe)
{
    const struct footprint *use = &probe->seen.fullest;
    return json_pack("{so ss sb so so so sf}", "value", json_count(probe->plan.value), "outcome",
                     outcome_names[probe->outcome], "fits", outcome_fits(probe->outcome), "steps",
                     json_count(probe->seen.steps), "peak_allocated",
                     json_count(use->peak_allocated), "peak_reserved",
                     json_count(use->peak_reserved), "seconds", probe->seconds);
}

void summary_print_json(const struct fit_loop *loop, const struct fit_options *options)
{
    const struct probe *best = loop->limit == LIMIT_NO_GPU ? NULL : loop->best;
    json_t *root = json_pack(
        "{si sb so ss}", "schema", JSON_SCHEMA, "simulated", is_simulated(loop, options), "value",
        best ? json_count(best->plan.value) : json_null(), "limited_by", limit_names[loop->limit]);
    json_object_set_new(root, "margin", json_count(options->margin));
    json_object_set_new(root, "doubts", json_doubts(&loop->doubts));
    if (best) {
        const struct footprint *use = &best->seen.fullest;
        json_object_set_new(root, "total", json_count(use->total + options->margin));
        json_object_set_new(root, "peak_allocated", json_count(use->peak_allocated));
        json_object_set_new(root, "peak_reserved", json_count(use->peak_reserved));
        json_object_set_new(
            root, "headroom",
            json_count(less_or_zero(use->usable, use->peak_allocated) + options->margin));
        json_object_set_new(root, "growth_per_step", json_count(use->growth));
        json_object_set_new(root, "at_peak", json_buckets(use->at_peak));
    }
    json_object_set_new(root, "runs", JSON_LIST(probe, &loop->probes, json_run(probe)));
    json_print(stdout, root);
}

void summary_relay_output(const struct fit_loop *loop)
{
    if (loop->best)
        trial_relay_warnings(&loop->best->trial);
    if (loop->limit != LIMIT_ERROR)
        return;
    fprintf(stderr, "\nWith %" PRIu64 " the command exited with status %d. Its output ends:\n",
            loop->next->plan.value, loop->next->status);
    trial_relay_ending(&loop->next->trial, ERROR_LINES);
}
