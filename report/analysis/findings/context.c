#include "report/analysis/findings/context.h"

#include <inttypes.h>
#include <string.h>

#include "report/analysis/cache/cache.h"
#include "report/base/size.h"

void context_init(struct context *context, struct device_report *device)
{
    *context = (struct context){
        .device = device,
        .loopless = !device->model.backward_passes && device->model.forward_passes < 2,
        .tick = 1,
    };
}

static bool opens_stretch(const struct event *event)
{
    return event->starts || event->kind == EVENT_OUT_OF_MEMORY || event->kind == EVENT_GAP;
}

static void enter_stretch(struct context *context, const struct event *event)
{
    if (event->starts) {
        context->inferring = event->phase == PHASE_INFERENCE;
        context->tick += (context->inferring && event->starts == STARTS_PASS) ||
                         event->starts == STARTS_BACKWARD;
        context->died = false;
    } else if (event->kind == EVENT_OUT_OF_MEMORY && context->in_window) {
        context->failure = *event;
        context->died = true;
    } else if (event->kind == EVENT_GAP) {
        context->gaps++;
        context->tick++;
    }
}

void context_feed(struct context *context, const struct event *events, size_t count,
                  uint64_t first_index, context_consumer *consume, void *state)
{
    const struct totals *window = &context->device->model.totals;
    for (size_t at = 0, end = 0; at < count && first_index + at < window->end_event; at = end) {
        context->first_index = first_index + at;
        context->in_window = context->first_index >= window->first_event;
        uint64_t edge =
            (context->in_window ? window->end_event : window->first_event) - first_index;
        size_t limit = edge < count ? (size_t)edge : count;
        for (end = at + 1; end < limit && !opens_stretch(&events[end]);)
            end++;
        enter_stretch(context, &events[at]);
        context->step = events[end - 1].step;
        consume(state, context, &events[at], end - at);
    }
}

struct revisit {
    struct context context;
    context_consumer *consume;
    void *state;
};

static void revisit_batch(void *state, const struct event *events, size_t count,
                          uint64_t first_index)
{
    struct revisit *revisit = state;
    context_feed(&revisit->context, events, count, first_index, revisit->consume, revisit->state);
}

void context_revisit(const struct context *context, context_consumer *consume, void *state)
{
    struct revisit revisit = {.consume = consume, .state = state};
    context_init(&revisit.context, context->device);
    model_walk(&context->device->model, revisit_batch, &revisit);
}

struct products {
    uint64_t count;
    uint32_t pass;
    struct intern_table modules;
    ARRAY(uint32_t) first_pass; /* by module */
    bool recur;                 /* a module multiplied in two passes */
};

static void count_products(void *state, const struct context *context, const struct event *events,
                           size_t count)
{
    struct products *products = state;
    products->pass += events->starts == STARTS_PASS;
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind != EVENT_ALLOC || event->bucket == BUCKET_WORKSPACE ||
            (context_evidence(context, event->stack) & (SEEN_MATMUL | SEEN_AUTOCAST)) !=
                SEEN_MATMUL)
            continue;
        products->count++;
        if (!event->module)
            continue;
        uint32_t module = intern(&products->modules, &event->module, sizeof event->module).id;
        uint32_t *first = ARRAY_AT(&products->first_pass, module);
        *first = *first ?: products->pass;
        products->recur |= *first != products->pass;
    }
}

/* Whether a module ran twice. Where the input tells no instances apart: whether there were more
 * matrix products than there are weight matrices. */
static bool has_reused_weights(const struct context *context)
{
    struct products products = {0};
    uint64_t matrices = 0;
    context_revisit(context, count_products, &products);
    ARRAY_FOREACH (holding, &context->worst->holdings)
        if (holding->block.bucket == BUCKET_PARAMETER &&
            context_shape(context, holding->block.shape)->rank >= 2)
            matrices += holding->count;
    bool reused = products.modules.count ? products.recur : products.count > matrices;
    intern_deinit(&products.modules);
    ARRAY_FREE(&products.first_pass);
    return reused;
}

void context_conclude(struct context *context)
{
    const struct device_report *device = context->device;
    context->worst = context->died ? &device->usage->failure : &device->usage->peak;
    context->stopped_in_first_forward =
        !device->model.backward_passes && device->model.forward_passes &&
        (context->died || !device->source->run.complete) &&
        (device->model.evidence & SEEN_ZERO_GRAD || !has_reused_weights(context));
}

const char *worst_moment_name(const struct context *context)
{
    return context->died ? "the failure" : "the peak";
}

const char *advice_if_backward_is_due(const struct context *context)
{
    const struct model *model = &context->device->model;
    return context->died && !model->backward_passes && model->inventory &&
                   model->inventory->optimizers.count
               ? " If one `backward()` is to follow all these calls, make it after every few."
               : "";
}

uint32_t user_call_of(const struct context *context, uint32_t stack)
{
    return user_call_in(context->device->origins, stack);
}

struct finding *finding_add(const struct context *context, uint64_t bytes, uint32_t stack)
{
    struct device_report *device = context->device;
    struct finding *finding = ARRAY_PUSH(&device->findings);
    *finding = (struct finding){
        .kind = context->kind->name,
        .bytes = bytes,
        .stack = stack,
        .location = location_of(device->source, device->origins, stack),
        .traits = context->kind->traits,
    };
    for (size_t i = 0; i < MOST_FIGURES; i++)
        finding->figures[i].name = context->kind->figures[i];
    return finding;
}

struct finding *finding_add_at_call(const struct context *context, uint64_t bytes, uint32_t stack)
{
    struct device_report *device = context->device;
    const struct origin *origin = origin_of(device->origins, stack);
    uint32_t line = user_call_of(context, stack);
    struct finding *finding = finding_add(context, bytes, line ?: stack);
    if (line && origin->model != line)
        finding->location.inner =
            code_line_of(device->source, stack_frame(device->catalog, origin->model));
    return finding;
}

void finding_set(struct finding *finding, const char *name, uint64_t value)
{
    for (struct figure *figure = finding->figures; figure < finding->figures + MOST_FIGURES;
         figure++)
        if (figure->name && !strcmp(figure->name, name))
            *figure = (struct figure){figure->name, true, value};
}

void finding_advise_setting(struct finding *finding, const struct context *context,
                            const char *change)
{
    const struct what_if *what_if = &context->device->cache->what_if;
    if (!what_if->best || (context->device->cache->fatal && strcmp(finding->kind, "oom") != 0)) {
        finding->advice = xstrdup(change);
        return;
    }
    const struct replay_outcome *outcome = &what_if->best->outcome;
    AUTO_FREE char *effect = NULL;
    if (context->device->cache->fatal)
        effect = xstrdup("the failed request fits");
    else if (what_if->recorded.outcome.flushes)
        effect = xasprintf("flushes fall from %" PRIu64 " to %" PRIu64,
                           what_if->recorded.outcome.flushes, outcome->flushes);
    else
        effect = xasprintf("peak reserved falls to %s", SIZE(outcome->peak_reserved));
    finding->advice = xasprintf("%s Or change a setting: replayed%s, %s.%s%s", change,
                                what_if->why_estimated ? " (an estimate)" : "", effect,
                                what_if->warning ? " " : "", what_if->warning ?: "");
    finding->paste = xstrdup(what_if->paste);
}

uint64_t bytes_found(const struct context *context, const char *kind)
{
    uint64_t bytes = 0;
    ARRAY_FOREACH (finding, &context->device->findings)
        bytes += strcmp(finding->kind, kind) ? 0 : finding->bytes;
    return bytes;
}

bool was_found(const struct context *context, const char *kind, uint32_t stack)
{
    ARRAY_FOREACH (finding, &context->device->findings)
        if (!strcmp(finding->kind, kind) && (!stack || finding->stack == stack))
            return true;
    return false;
}
