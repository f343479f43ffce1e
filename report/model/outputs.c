#include "report/model/outputs.h"

/* A norm allocates its two statistics after its result. */
#define RESULTS_OF_ONE_OPERATOR 3

bool shape_is_like_output(const struct shape *shape, const struct shape *output)
{
    if (shape->rank < 1 || output->rank < 1)
        return shape->rank == output->rank && (shape->requested == output->requested ||
                                               shape->requested == 2 * output->requested ||
                                               2 * shape->requested == output->requested);
    return dtype_is_floating(shape->dtype) &&
           (shape->elements == output->elements ||
            (shape->dims[shape->rank - 1] == output->dims[output->rank - 1] &&
             shape->elements < 2 * output->elements && 2 * shape->elements > output->elements));
}

static const struct recent_result *result_at(const struct output_finder *finder, size_t age)
{
    if (age >= finder->count || age >= OUTPUT_LOOKBACK)
        return NULL;
    return &finder->recent[(finder->count - 1 - age) % OUTPUT_LOOKBACK];
}

/* Logits may be scaled, capped and cast on their way from the last matmul to the loss. */
static bool mark_logits(const struct output_finder *finder, struct survey *survey,
                        const struct shape *in_loss)
{
    size_t head = 0;
    const struct recent_result *result = NULL;
    while ((result = result_at(finder, head)) && !result->is_matmul)
        head++;
    if (!result || !shape_is_like_output(result->shape, in_loss))
        return false;
    for (size_t age = 0; age <= head && (result = result_at(finder, age)); age++)
        if (shape_is_like_output(result->shape, in_loss))
            *survey_note(survey, result->allocation) |= NOTE_OUTPUT;
    return true;
}

static uint64_t width_of(const struct shape *shape)
{
    return shape->rank > 0 ? shape->dims[shape->rank - 1] : 0;
}

static const struct recent_result *last_result(const struct output_finder *finder)
{
    const struct recent_result *last = finder->settled ? NULL : result_at(finder, 0);
    if (!last)
        return NULL;
    const struct recent_result *earlier = NULL;
    for (size_t age = 1; age < RESULTS_OF_ONE_OPERATOR && (earlier = result_at(finder, age)); age++)
        if (width_of(last->shape) == 1 && !last->is_matmul && earlier->bytes > last->bytes)
            last = earlier;
    return last;
}

/* Compiled code names no operator. Where it ends in a scalar, that is its loss, and the last table
 * before it the logits, in as many copies as follow one another. */
static bool mark_compiled_logits(const struct output_finder *finder, struct survey *survey)
{
    const struct recent_result *result = NULL, *logits = NULL;
    if (!finder->compiled_loss || finder->compiled_loss + RESULTS_OF_ONE_OPERATOR < finder->count)
        return false;
    for (size_t age = 0; (result = result_at(finder, age)); age++) {
        if (result->shape->rank < 2 || width_of(result->shape) == 1)
            continue;
        if (logits && !shape_is_like_output(result->shape, logits->shape))
            break;
        logits = result;
        *survey_note(survey, result->allocation) |= NOTE_OUTPUT;
    }
    return logits;
}

void outputs_settle(struct output_finder *finder, struct survey *survey)
{
    const struct recent_result *last = last_result(finder);
    if (!last)
        return;
    finder->settled = true;
    if (!mark_compiled_logits(finder, survey))
        *survey_note(survey, last->allocation) |= NOTE_OUTPUT;
}

void outputs_suggest(const struct output_finder *finder, struct survey *survey)
{
    const struct recent_result *last = last_result(finder);
    if (last)
        *survey_note(survey, last->allocation) |= NOTE_RESULT;
}

bool outputs_are_logits(const struct output_finder *finder)
{
    const struct recent_result *last = last_result(finder);
    return last && finder->token_width && width_of(last->shape) > finder->token_width;
}

void outputs_see(struct output_finder *finder, struct survey *survey, const struct event *event,
                 uint64_t allocation)
{
    uint64_t evidence = origin_of(survey->origins, event->stack)->evidence;
    const struct shape *shape = &survey->catalog->shapes.items[event->shape];
    if (evidence & SEEN_COMPILED && may_be_floating(shape) && shape->rank == 0 &&
        !(evidence & SEEN_COMPILING))
        finder->compiled_loss = finder->count;
    if (!may_be_floating(shape) || shape->elements == 1 ||
        evidence & (SEEN_WORKSPACE | SEEN_COMMUNICATION | SEEN_COMPILING))
        return;
    if (!(evidence & SEEN_LOSS)) {
        /* A model without modules shows only by its matmuls. */
        if (finder->settled && !(evidence & SEEN_MODULE_CALL))
            outputs_start_pass(finder);
        if (evidence & SEEN_EMBEDDING && !finder->token_width)
            finder->token_width = width_of(shape);
        finder->recent[finder->count++ % OUTPUT_LOOKBACK] = (struct recent_result){
            .allocation = allocation,
            .shape = shape,
            .bytes = event->bytes,
            .is_matmul = evidence & SEEN_MATMUL,
        };
    } else if (!finder->settled) {
        finder->settled = evidence & SEEN_CLASSIFIER_LOSS && mark_logits(finder, survey, shape);
        outputs_settle(finder, survey);
    }
}
