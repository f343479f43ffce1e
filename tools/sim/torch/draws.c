#include "tools/sim/torch/draws.h"

#include <stdlib.h>

static __thread struct sequence {
    unsigned short state[3];
} sequence = {{1, 2, 3}};

static void draw_elements(const struct call *call, const struct tensor *result)
{
    enum role role = call->schema->role;
    long double from = call_number(call, "from", 0), chance = call_number(call, "p", 0);
    long double widest = result->type == NUMBER_BOOL ? 2 : INT8_MAX;
    long double width = call_number(call, "to", from + widest) - from;
    for (int64_t i = 0; i < result->element_count; i++) {
        long double unit = erand48(sequence.state);
        long double value = role == ROLE_BERNOULLI ? unit < chance
                            : role == ROLE_UNIFORM ? from + unit * width
                                                   : from + (uint64_t)(unit * width);
        number_store(result->type, tensor_element(result, i), value);
    }
}

/* Samplers take the heads of two permutations, for positives and for negatives. Where both
 * selections were assumed full, the samples must not overlap: so every second one is the one before
 * it, backwards. */
static void draw_permutation(const struct tensor *result)
{
    static __thread struct sequence before;
    static __thread int64_t unpaired_count;
    int64_t count = result->element_count;
    bool is_second = count == unpaired_count;
    unpaired_count = is_second ? 0 : count;
    if (!is_second)
        before = sequence;
    sequence = before;
    for (int64_t i = 0; i < count; i++) {
        int64_t other = (int64_t)(erand48(sequence.state) * (double)(i + 1));
        void *last = tensor_element(result, is_second ? count - 1 - i : i);
        void *picked = tensor_element(result, is_second ? count - 1 - other : other);
        number_store(result->type, last, number_load(result->type, picked));
        number_store(result->type, picked, i);
    }
}

void draw(const struct call *call)
{
    const struct value *value = call_results(call);
    struct tensor result;
    if (call->operand_count != 1 || !tensor_read(value, &result) || !result.on_device ||
        result.type == NUMBER_OTHER || !tensor_is_small(&result) || tensor_requires_grad(value))
        return;
    if (call->schema->role == ROLE_PERMUTATION)
        draw_permutation(&result);
    else
        draw_elements(call, &result);
    tensor_mark(&result, CONTENTS_EXACT);
}
