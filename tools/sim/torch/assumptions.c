#include "tools/sim/torch/assumptions.h"

#include <string.h>

#include "tools/sim/environment.h"

static bool read_last_result(const struct call *call, struct tensor *result)
{
    return tensor_read(&call_results(call)[call->schema->result_count - 1], result) &&
           result->on_device && result->is_integer && tensor_is_small(result);
}

void assume_all(const struct call *call)
{
    struct tensor result;
    if (!read_last_result(call, &result) || !result.is_dense)
        return;
    memset(result.data, 1, result.extent);
    tensor_mark(&result, CONTENTS_INEXACT);
}

void assume_choices(const struct call *call)
{
    struct tensor scores, indices;
    if (!tensor_read(&call->arguments[0], &scores) || scores.is_integer || !scores.rank ||
        !read_last_result(call, &indices))
        return;
    /* In generation any token but 0 may be the one that ends a sequence. Beam search copies its
     * choices over such tokens, so they must be there to copy. */
    if (vramtrace_sim_runs_in("/generation/")) {
        if (indices.rank > 1 && indices.is_dense && vramtrace_sim_runs_in("/generation/utils.py")) {
            memset(indices.data, 0, indices.extent);
            tensor_mark(&indices, CONTENTS_INEXACT);
        }
        return;
    }
    int64_t dimension = ((int64_t)call_number(call, "dim", -1) + scores.rank) % scores.rank;
    int64_t options = scores.sizes[dimension], inner = 1;
    int64_t rows = scores.element_count / options, chosen = indices.element_count / rows;
    if (!chosen) /* argmax over all dimensions */
        options = chosen = 1;
    for (int64_t i = dimension + 1; i < scores.rank; i++)
        inner *= scores.sizes[i];
    /* Even the worst case uses each expert once, or it would lack gradients and optimizer state. */
    int64_t spread_rows = sim_routes_unevenly() ? (options + chosen - 1) / chosen : rows;
    /* A sort chooses all, and is then cut: it is the first places that must differ. */
    int64_t shift = chosen == options ? 1 : chosen;
    if (chosen == options && spread_rows < rows)
        spread_rows = options;
    for (int64_t i = 0; i < indices.element_count; i++) {
        int64_t row = i / (inner * chosen) * inner + i % inner, place = i / inner % chosen;
        int64_t first = row < spread_rows ? row * shift : 0;
        *(int64_t *)tensor_element(&indices, i) = (first + place) % options;
    }
    tensor_mark(&indices, CONTENTS_SPREAD);
}

void assume_full_selection(const struct call *call)
{
    struct tensor mask, rows;
    if (!tensor_read(&call->arguments[0], &mask))
        return;
    /* Whatever else is done with this mask must agree with the selection. */
    if (mask.type == NUMBER_BOOL && mask.is_dense && tensor_is_small(&mask)) {
        memset(mask.data, 1, mask.extent);
        tensor_mark(&mask, CONTENTS_FULL);
    }
    if (!read_last_result(call, &rows) || rows.element_count != mask.element_count * mask.rank)
        return;
    for (int64_t row = 0; row < mask.element_count; row++)
        for (int64_t i = mask.rank, rest = row; i-- > 0; rest /= mask.sizes[i])
            *(int64_t *)tensor_element(&rows, row * mask.rank + i) = rest % mask.sizes[i];
    tensor_mark(&rows, CONTENTS_FULL);
}
