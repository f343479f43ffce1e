#include "report/analysis/step/sample.h"

#include <string.h>

#include "report/model/step_levels.h"

/* Each copies all that is live, so after this many only the last attempt is read. */
#define MOST_BEGINNINGS 16

void sample_init(struct sample *sample, const struct device_report *device)
{
    const struct model *model = &device->model;
    uint32_t step = model->peak_step;
    bool windowed = device->request->window.by_step || device->request->window.by_time;
    if (step < FIRST_STEADY_STEP && !windowed && !(step && model_only_generates(model)))
        step = MIN(model->steps, FIRST_STEADY_STEP);
    bool stopped = model->totals.failures || !device->source->run.complete;
    if (stopped && step == model->steps && step > 1 && !windowed)
        step--;
    bool killed = !device->source->run.complete && step == model->steps;
    *sample = (struct sample){.catalog = device->catalog,
                              .origins = device->origins,
                              .step = step,
                              .whole = !killed,
                              .stale = &model->stale,
                              .failure = NO_EVENT};
}

void sample_init_last_steps(struct sample *before, struct sample *failed,
                            const struct device_report *device)
{
    const struct model *model = &device->model;
    *failed = (struct sample){device->catalog,
                              device->origins,
                              model->steps,
                              .stale = &model->stale,
                              .failure = model->totals.last_failure,
                              .failure_before = model->totals.failure_before_last};
    *before = (struct sample){
        device->catalog, device->origins,        (uint32_t)less_or_zero(model->steps, 1),
        .whole = true,   .stale = &model->stale, .failure = NO_EVENT};
}

void sample_deinit(struct sample *sample)
{
    live_set_deinit(&sample->live);
    ARRAY_FREE(&sample->by_slot);
    ARRAY_FREE(&sample->blocks);
}

static void add_block(struct sample *sample, uint32_t slot, struct live_block live,
                      enum phase phase)
{
    *ARRAY_AT(&sample->by_slot, slot) = (uint32_t)sample->blocks.count;
    *ARRAY_PUSH(&sample->blocks) = (struct sample_block){
        .bytes = live.bytes,
        .born = sample->end,
        .dies = SAMPLE_STILL_LIVE,
        .stack = live.stack,
        .shape = live.shape,
        .bucket = live.bucket,
        .verdict = live.verdict,
        .phase = (uint8_t)phase,
    };
}

static void begin(struct sample *sample)
{
    for (uint32_t slot = 0; slot < sample->live.blocks.count; slot++)
        if (sample->live.blocks.items[slot].bytes)
            add_block(sample, slot, sample->live.blocks.items[slot], PHASE_LOAD);
    sample->stage = SAMPLE_DURING;
}

static void read_allocation(struct sample *sample, const struct event *event)
{
    sample->last_allocation = ++sample->end;
    add_block(sample, event->slot,
              (struct live_block){event->bytes, event->stack, event->shape, event->bucket,
                                  event->verdict},
              event->phase);
    sample->blocks.items[sample->blocks.count - 1].module = event->module;
    sample->blocks.items[sample->blocks.count - 1].roles = event->roles;
    if (event->phase == PHASE_FORWARD && !sample->forward_start)
        sample->forward_start = sample->end;
    if (event->phase != PHASE_BACKWARD)
        return;
    sample->backward_start = sample->backward_start ?: sample->end;
    sample->backward_end = sample->end;
    /* After a node the engine itself may sum or cast a gradient, before it frees what was saved. */
    const char *name = origin_of(sample->origins, event->stack)->operator_name;
    if (!sample->latest_backward || strstr(name, "Backward"))
        sample->latest_backward = event->stack;
}

static void mark_stale_blocks(struct sample *sample, uint64_t index)
{
    for (uint32_t slot = 0; sample->stale->blocks.count && slot < sample->by_slot.count; slot++)
        if (is_stale_block(sample->stale, slot, index))
            ARRAY_AT(&sample->blocks, sample->by_slot.items[slot])->is_stale = true;
}

static void read_event(struct sample *sample, const struct event *event, uint64_t index)
{
    if (event->kind == EVENT_OUT_OF_MEMORY || event->kind == EVENT_GAP ||
        sample->blocks.count >= SAMPLE_MOST_BLOCKS) {
        sample->whole = false;
        sample->stage = SAMPLE_AFTER;
    } else if (event->kind == EVENT_ALLOC) {
        read_allocation(sample, event);
        if (sample->forward_start == sample->end)
            mark_stale_blocks(sample, index);
    } else if (event->kind == EVENT_MARK) {
        if (origin_of(sample->origins, event->stack)->evidence & SEEN_ZERO_GRAD &&
            sample->forward_start && !sample->backward_start)
            sample->late_zero_grad = sample->end;
    } else if (event->kind == EVENT_FREE && event->bytes) {
        struct sample_block *block =
            ARRAY_AT(&sample->blocks, *ARRAY_AT(&sample->by_slot, event->slot));
        block->dies = ++sample->end;
        block->freed_after = event->phase == PHASE_BACKWARD ? sample->latest_backward : 0;
    }
}

/* A failure's event has no bucket, as there is no block whose fate could tell. */
static enum verdict verdict_on_request(const struct sample *sample, const struct event *event)
{
    uint64_t evidence = origin_of(sample->origins, event->stack)->evidence;
    if (event->phase == PHASE_LOAD)
        return evidence & SEEN_MODEL_MAKING ? VERDICT_MODEL_MAKING : VERDICT_NO_EVIDENCE;
    if (evidence & SEEN_LOSS)
        return VERDICT_LOSS;
    if (event->phase == PHASE_FORWARD || event->phase == PHASE_INFERENCE)
        return VERDICT_HELD_FROM_FORWARD;
    return event->phase == PHASE_BACKWARD ? VERDICT_BACKWARD_SCRATCH : VERDICT_SHORT_LIVED;
}

static void read_request(struct sample *sample, const struct event *failure)
{
    struct event request = *failure;
    request.verdict = (uint8_t)verdict_on_request(sample, failure);
    request.bucket = (uint8_t)verdict_bucket(request.verdict);
    request.slot = (uint32_t)sample->by_slot.count;
    request.roles = BLOCK_SAVED;
    read_allocation(sample, &request);
    sample->has_request = true;
    sample->stage = SAMPLE_AFTER;
}

/* After a failure that was caught, the step begins again. cuDNN only tries another algorithm. */
static void read_up_to_failure(struct sample *sample, const struct event *event, uint64_t index)
{
    if (sample->stage == SAMPLE_AFTER) {
        sample->went_on |= event->kind == EVENT_ALLOC && event->phase != PHASE_BETWEEN;
        return;
    }
    bool is_work = event->kind == EVENT_ALLOC || index == sample->failure;
    if (sample->stage == SAMPLE_BEFORE && event->step == sample->step && is_work &&
        (sample->beginnings < MOST_BEGINNINGS || index > sample->failure_before)) {
        sample->beginnings++;
        sample->blocks.count = sample->end = sample->forward_start = 0;
        sample->backward_start = sample->backward_end = sample->late_zero_grad = 0;
        begin(sample);
    }
    live_set_apply(&sample->live, event);
    if (sample->stage == SAMPLE_BEFORE)
        return;
    if (index == sample->failure)
        read_request(sample, event);
    else if (event->kind != EVENT_OUT_OF_MEMORY)
        read_event(sample, event, index);
    else if (!(origin_of(sample->origins, event->stack)->evidence & SEEN_CUDNN))
        sample->stage = SAMPLE_BEFORE;
}

void sample_read(struct sample *sample, const struct event *events, size_t count,
                 uint64_t first_index)
{
    if (sample->failure != NO_EVENT) {
        for (size_t i = 0; i < count; i++)
            read_up_to_failure(sample, &events[i], first_index + i);
        return;
    }
    for (size_t i = 0; i < count && sample->stage != SAMPLE_AFTER; i++) {
        if (sample->stage == SAMPLE_BEFORE && events[i].step < sample->step) {
            live_set_apply(&sample->live, &events[i]);
            if (events[i].phase == PHASE_INFERENCE && events[i].step + 1 == sample->step)
                sample->inference_recurs = true;
            continue;
        }
        if (sample->stage == SAMPLE_BEFORE)
            begin(sample);
        if (events[i].step > sample->step)
            sample->stage = SAMPLE_AFTER;
        else
            read_event(sample, &events[i], first_index + i);
    }
}
