#include "tools/launcher/fit/observe.h"

#include <string.h>
#include <sys/param.h>

#include "report/model/model.h"

/* The first step makes the optimizer's state, and DDP rebuilds its buckets in the second. */
#define WARM_UP_STEPS 2
#define LEAST_REPEATS 3

struct step {
    uint64_t allocations, bytes;
    struct ledger at_end;
    uint64_t evidence; /* SEEN_ bits */
    bool seems_to_update;
};

struct reader {
    const struct model *model;
    struct footprint footprint;
    struct ledger ledger;
    uint64_t live[BUCKET_COUNT];
    int64_t outside;          /* bytes of the GPU in use that the allocator does not hold */
    ARRAY(struct step) steps; /* from step 0 */
    uint64_t failures;
    bool refused;
    uint32_t refused_in;
    double refused_load;
};

/* PyTorch answers a refused convolution workspace by trying an algorithm that needs less. */
static bool is_in_convolution(const struct catalog *catalog, uint32_t stack)
{
    for (; stack && !stack_frame(catalog, stack)->is_python; stack = stack_caller(catalog, stack)) {
        if (strstr(stack_frame(catalog, stack)->function, "cudnn_convolution"))
            return true;
    }
    return false;
}

static void see_refusal(struct reader *reader, const struct event *event)
{
    reader->refused = true;
    reader->refused_in = event->step;
    reader->refused_load = 0;
    if (event->kind != EVENT_OUT_OF_MEMORY ||
        is_in_convolution(&reader->model->source->catalog, event->stack))
        return;
    reader->failures++;
    struct footprint wanted = reader->footprint;
    wanted.peak_allocated = reader->ledger.allocated + event->bytes;
    reader->refused_load = footprint_load(&wanted);
}

static void see_outside(struct reader *reader, const struct event *event)
{
    uint64_t total = reader->footprint.total;
    if (event->kind == EVENT_DEVICE_MEMORY)
        reader->outside = (int64_t)(total - event->bytes - reader->ledger.reserved);
    else if (event->memory != MEMORY_PINNED_HOST)
        reader->outside += (event->kind == EVENT_CUDA_FREE ? -1 : 1) * (int64_t)event->bytes;
    reader->footprint.usable = total - MIN((uint64_t)MAX(reader->outside, 0), total);
}

static void see_allocation(struct step *step, const struct model *model, const struct event *event)
{
    step->allocations++;
    step->bytes += model->source->catalog.shapes.items[event->shape].requested;
    step->evidence |= origin_of(model->origins, event->stack)->evidence;
    step->seems_to_update |= event->phase == PHASE_OPTIMIZER || event->bucket == BUCKET_GRADIENT;
}

static void see_events(void *context, const struct event *events, size_t count, uint64_t index)
{
    struct reader *reader = context;
    for (const struct event *event = events; event < events + count; event++, index++) {
        struct step *step = ARRAY_AT(&reader->steps, event->step);
        ledger_apply(&reader->ledger, event);
        step->at_end = reader->ledger;
        switch (event->kind) {
        case EVENT_ALLOC:
            see_allocation(step, reader->model, event);
            reader->live[event->bucket] += event->bytes;
            break;
        case EVENT_MARK:
            if (!strstr(reader->model->source->catalog.texts.items[event->text], "zero_grad"))
                step->evidence |= origin_of(reader->model->origins, event->stack)->evidence;
            break;
        case EVENT_FREE:
            reader->live[event->bucket] -= event->bytes;
            break;
        case EVENT_OUT_OF_MEMORY:
        case EVENT_CUDA_REFUSED:
            see_refusal(reader, event);
            break;
        case EVENT_DEVICE_MEMORY:
        case EVENT_CUDA_ALLOC:
        case EVENT_CUDA_FREE:
            see_outside(reader, event);
            break;
        default:
            break;
        }
        if (index == reader->model->totals.allocated.event)
            memcpy(reader->footprint.at_peak, reader->live, sizeof reader->live);
    }
}

/* The last step is still going on, and step 0 is the loading. */
static size_t completed_steps(const struct reader *reader)
{
    return reader->steps.count > 2 ? reader->steps.count - 2 : 0;
}

/* A step with no update may be a micro-batch, or one that GradScaler skipped: the optimizer's state
 * is then still to come. A hand-written update shows by its scratch, or by gradients made anew. */
static bool updates(const struct step *step)
{
    return step->evidence & SEEN_OPTIMIZER ||
           (step->seems_to_update && !(step->evidence & SEEN_GRADIENT_CARE));
}

/* Where steps have differed, a few alike may be chance, so as many must be alike as differed. */
static bool steps_repeat(const struct reader *reader)
{
    size_t last = completed_steps(reader), alike = 0;
    const struct step *steps = reader->steps.items;
    for (size_t i = last; i > 1 && updates(&steps[i]); i--, alike++) {
        if (steps[i].allocations != steps[last].allocations ||
            steps[i].bytes != steps[last].bytes ||
            steps[i].at_end.reserved != steps[last].at_end.reserved ||
            steps[i].at_end.allocated < steps[last].at_end.allocated)
            break;
    }
    return alike >= LEAST_REPEATS && 2 * alike + WARM_UP_STEPS >= last;
}

static uint64_t steady_growth(const struct reader *reader)
{
    size_t last = completed_steps(reader), first = MAX(last / 2, WARM_UP_STEPS);
    if (last < first + LEAST_REPEATS)
        return 0;
    const struct step *steps = reader->steps.items;
    for (size_t i = first; i < last; i++) {
        if (steps[i + 1].at_end.allocated <= steps[i].at_end.allocated)
            return 0;
    }
    return (steps[last].at_end.allocated - steps[first].at_end.allocated) / (last - first);
}

/* `stepping` counts the devices that have taken steps. */
static void add_device(struct observation *all, size_t *stepping, const struct reader *reader)
{
    const struct model *model = reader->model;
    if (model->totals.allocations &&
        (!all->devices++ || footprint_load(&reader->footprint) > footprint_load(&all->fullest)))
        all->fullest = reader->footprint;

    if (model->steps || model->forward_passes) {
        uint32_t steps = model->backward_passes ? (uint32_t)completed_steps(reader)
                                                : MAX(model->forward_passes, model->steps) - 1;
        steps += model->source->run.complete && model->source->run.exit_status == 0;
        bool first = !(*stepping)++;
        all->steps = first ? steps : MIN(all->steps, steps);
        all->repeats = (first || all->repeats) && steps_repeat(reader);
    }

    all->failures += reader->failures;
    if (reader->refused) {
        all->ends_refused |= completed_steps(reader) <= reader->refused_in;
        all->refused_in = reader->refused_in;
        all->refused_load = reader->refused_load;
    }
}

static void add_trace(struct observation *all, size_t *stepping, struct source *source,
                      size_t trace)
{
    struct origins origins;
    origins_init(&origins, &source->catalog, &(struct user_code){0});
    for (size_t i = 0; i < source->devices.count; i++) {
        const struct device_info *device = &source->devices.items[i];
        struct model model;
        model_init(&model, source, i, &origins, (struct progress){0});
        struct reader reader = {.model = &model};
        reader.footprint = (struct footprint){
            .trace = trace,
            .device = device->index,
            .rank = source->run.rank,
            .simulated = *source->run.simulated_gpu,
            .total = device->total_bytes,
            .usable = device->total_bytes,
            .peak_allocated = model.totals.allocated.bytes,
            .peak_reserved = model.totals.reserved.bytes,
        };
        model_walk(&model, see_events, &reader);
        reader.footprint.growth = steady_growth(&reader);
        add_device(all, stepping, &reader);
        ARRAY_FREE(&reader.steps);
        model_deinit(&model);
    }
    origins_deinit(&origins);
}

struct observation observe(const path_list *traces)
{
    struct observation all = {0};
    size_t stepping = 0;
    for (size_t i = 0; i < traces->count; i++) {
        struct error error;
        struct source *source = source_open(traces->items[i], &error);
        if (source) {
            add_trace(&all, &stepping, source, i);
            source_close(source);
        }
    }
    return all;
}

double footprint_load(const struct footprint *footprint)
{
    return footprint->usable ? (double)footprint->peak_allocated / (double)footprint->usable : 0;
}
