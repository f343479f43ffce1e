/* What keeps a leak's tensors, and so what cures it. */
#include <inttypes.h>
#include <string.h>

#include "report/analysis/core/cures.h"
#include "report/analysis/findings/holder_words.h"
#include "report/analysis/findings/leak.h"

/* The block of a tensor with one element. */
#define SMALLEST_BLOCK 512
/* A recurrent state may be a pair. */
#define MOST_PARTS_OF_A_STATE 2

static bool is_of_leak(const struct kept_blocks *held, const struct sighting *sighting,
                       const void *data)
{
    const struct leak *leak = data;
    return leak->has_stack[held->stack] && (held->is_old || leak->sum.concatenated) &&
           !held->is_workspace && sighting->mark.event >= leak->sum.first_event;
}

static bool is_held_without_traceback(const struct kept_blocks *held,
                                      const struct sighting *sighting, const void *leak)
{
    return !holder_is_failed_attempt(held->holder) && is_of_leak(held, sighting, leak);
}

/* A traceback gets the variables of every frame that has ended since, and so comes second. */
struct found_holder leak_holder(const struct leak *leak, const struct context *context)
{
    static held_filter *const filters[] = {is_held_without_traceback, is_of_leak};
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        struct found_holder found = holder_with_most(context->device->holders, filters[i], leak);
        /* A variable has the latest result, whoever keeps the others. */
        if (found.holder &&
            (leak->sum.concatenated || found.holder->length > 1 ||
             found.count > leak->sum.tensors || (double)found.bytes > leak->sum.per_visit))
            return found;
    }
    return (struct found_holder){0};
}

static bool ran_during(const struct backward_calls *calls, const struct leak *leak)
{
    return calls->last_event > leak->sum.first_event && calls->first_event < leak->sum.last_event;
}

/* Without a holder the copies may as well be in a graph that something keeps. */
bool leak_is_of_autocast(const struct leak *leak)
{
    return leak->sum.bytes && leak->signs->casts_pile_up && is_outside_python(leak->found.holder) &&
           (leak->found.holder || !leak->holds_graph);
}

bool leak_is_of_create_graph(const struct leak *leak)
{
    const struct listed_holder *holder = leak->found.holder;
    bool may_be_a_grad = is_outside_python(holder) || holder->traits & HOLDER_IS_MODULE;
    return may_be_a_grad && !leak->sum.concatenated && ran_during(&leak->signs->creating, leak);
}

static char *word_line(const struct context *context, uint32_t stack)
{
    struct device_report *device = context->device;
    struct code_line line = location_of(device->source, device->origins, stack).at;
    return line.line ? xasprintf(" at %s:%" PRIu32, line.short_file, line.line) : xstrdup("");
}

/* The holder stays as long as it was, and its graph gets deeper. */
static bool is_one_graph(const struct found_holder *found, const struct context *context)
{
    const struct listed_holder *holder = found->holder;
    if (holder->length <= MOST_PARTS_OF_A_STATE)
        return true;
    ARRAY_FOREACH (sighting, &context->device->holders->sightings)
        ARRAY_FOREACH (other, &sighting->census->holders)
            if (other->path == holder->path && other->length == holder->length &&
                other->graph_bytes && 3 * other->graph_bytes < 2 * holder->graph_bytes)
                return true;
    return false;
}

static struct leak_cause graphs_kept(const struct leak *leak, const struct context *context,
                                     const char *path)
{
    const struct listed_holder *holder = leak->found.holder;
    bool retains = ran_during(&leak->signs->retaining, leak) && !leak->largest.inferring;
    AUTO_FREE char *line = word_line(context, leak->signs->retaining.stack);
    AUTO_FREE char *also =
        retains ? xasprintf(" Drop `retain_graph=True`%s, which stops backward from freeing them.",
                            line)
        : leak->largest.inferring
            ? xasprintf(" If the call does not train, run it under `torch.no_grad()`.%s",
                        advice_if_backward_is_due(context))
            : xstrdup("");
    if (!is_one_graph(&leak->found, context))
        return (struct leak_cause){
            xstrdup("Each result in it keeps its autograd graph, with the activations."),
            xasprintf("Keep `.item()` or `.detach().cpu()` in `%s`.%s", path, also)};
    bool is_scalar = holder->bytes - holder->graph_bytes <= SMALLEST_BLOCK;
    return (struct leak_cause){
        xstrdup("It is never detached, so its autograd graph reaches back through every round, "
                "with the activations."),
        is_scalar ? xasprintf("Add `.item()` or `.detach()` to what goes into `%s`.%s", path, also)
                  : xasprintf("Call `.detach()` on what is carried from step to step: `%s`, or "
                              "what it is computed from.%s",
                              path, also)};
}

/* How many times larger its tensors' storages are than the tensors. */
static double base_over_view(const struct found_holder *found)
{
    uint64_t requested = 0;
    ARRAY_FOREACH (held, &found->sighting->held)
        requested += held->holder == found->holder && !held->by_graph ? held->requested : 0;
    return found->holder->spanned_bytes ? (double)requested / (double)found->holder->spanned_bytes
                                        : 1;
}

static char *word_results_cure(const struct leak *leak, const struct context *context,
                               const char *path)
{
    const struct growth *growth = &leak->largest;
    uint64_t evidence = context_evidence(context, growth->stack);
    if (evidence & SEEN_DEEPCOPY || growth->bucket == BUCKET_PARAMETER ||
        growth->bucket == BUCKET_OPTIMIZER)
        return xasprintf("`%s` keeps copies of weights or their state. Keep only those that you "
                         "need, on the CPU: `{k: v.to(\"cpu\", copy=True) for k, v in "
                         "model.state_dict().items()}`.",
                         path);
    if (evidence & SEEN_KV_CACHE)
        return xasprintf("`%s` keeps the KV cache of each request. Let go of those that no "
                         "conversation will go on from, and keep only `.sequences`.",
                         path);
    if (growth->bucket == BUCKET_INPUT)
        return xasprintf("`%s` keeps each batch. Keep them on the CPU, and move only what a step "
                         "needs.",
                         path);
    return cure_words(CURE_DROP_RESULTS, evidence, path);
}

static struct leak_cause cause_in_python(const struct leak *leak, const struct context *context,
                                         const struct holder *holder)
{
    const struct found_holder *found = &leak->found;
    const char *path = holder->path, *hook = holder->listed->hook;
    if (*hook)
        return (struct leak_cause){
            xasprintf("A hook in %s adds to it at every call.", hook),
            xasprintf("Keep the hook's handle and call its `remove()` once you have what you need, "
                      "or have it put `.detach().cpu()` in `%s`.",
                      path)};
    if (2 * found->graph_bytes > found->bytes)
        return graphs_kept(leak, context, path);
    double ratio = base_over_view(found);
    if (ratio >= 2)
        return (struct leak_cause){
            xasprintf("They are views, and each keeps a tensor %.0f times its size.", ratio),
            xasprintf("Keep `%s.clone()` of the slice in `%s`, which lets go of the rest.",
                      holder->listed->traits & HOLDS_GRAD_FN ? ".detach()" : "", path)};
    return (struct leak_cause){NULL, word_results_cure(leak, context, path)};
}

static struct leak_cause cause_outside_python(const struct leak *leak,
                                              const struct context *context)
{
    if (leak_is_of_autocast(leak))
        return (struct leak_cause){
            xstrdup("Autocast's cache keeps every tensor that requires a gradient, with its 16-bit "
                    "copy, until the outermost `autocast` block ends."),
            xstrdup("Enter `torch.autocast` inside the loop, around each forward pass, or pass it "
                    "`cache_enabled=False`.")};
    if (leak->found.holder)
        return (struct leak_cause){
            NULL, xstrdup("No holder was found in Python: every object was searched. An extension, "
                          "compiled code or an autograd node refers to them.")};
    AUTO_FREE char *none = word_no_holder(context);
    if (!leak->holds_graph || !ran_during(&leak->signs->retaining, leak))
        return (struct leak_cause){NULL, xstrdup(none)};
    AUTO_FREE char *line = word_line(context, leak->signs->retaining.stack);
    return (struct leak_cause){
        NULL, xasprintf("`retain_graph=True`%s stops backward from freeing them. %s", line, none)};
}

struct leak_cause leak_cause_of(const struct leak *leak, const struct context *context,
                                const struct holder *holder)
{
    const struct origin *origin = origin_of(context->device->origins, leak->largest.stack);
    if (!origin->python)
        return (struct leak_cause){NULL, xstrdup("Free each allocation once the loop is done with "
                                                 "it, or allocate once and reuse it.")};
    if (leak->sum.concatenated)
        return (struct leak_cause){NULL, cure_words(CURE_GATHER_ON_CPU, origin->evidence, NULL)};
    /* No census finds the holders of these frameworks' tensors. */
    if (context->device->info->framework->names_work) {
        enum bucket bucket = leak->largest.bucket;
        bool is_state = bucket == BUCKET_PARAMETER || bucket == BUCKET_OPTIMIZER;
        enum cure cure = is_state ? CURE_WEIGHT_COPIES : CURE_DROP_RESULTS;
        return (struct leak_cause){NULL, cure_words(cure, context->device->model.evidence, NULL)};
    }
    if (leak_is_of_create_graph(leak)) {
        return (struct leak_cause){
            xstrdup("backward(create_graph=True) gives each `.grad` a graph that leads back to "
                    "its own tensor: a cycle that no collector sees."),
            xstrdup("Use `torch.autograd.grad(..., create_graph=True)`, which sets no `.grad`. Or "
                    "set every `.grad` to None after the step, an input's too.")};
    }
    if (is_outside_python(leak->found.holder))
        return cause_outside_python(leak, context);
    char *release = word_release(holder);
    return release ? (struct leak_cause){NULL, release} : cause_in_python(leak, context, holder);
}
