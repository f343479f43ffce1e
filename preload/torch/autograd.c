#include "preload/torch/autograd.h"

#include "preload/session.h"
#include "preload/torch/library.h"

#define EXECUTE                                                                                    \
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_"     \
    "EEbbbS7_"

struct autograd autograd;
static struct lock lock;

void autograd_forget_parent(void)
{
    lock = (struct lock){0};
    autograd.passes = torch_thread.backward_depth && !torch_thread.is_autograd_worker;
    autograd.caller = autograd.kind = 0;
}

bool autograd_ask_engine(void)
{
    int (*current_graph_task)(void) = ACQUIRE(torch_library.current_graph_task);
    if (!current_graph_task || current_graph_task() < 0)
        return false;
    /* A thread that runs a task without having called the engine is one of the engine's own. Those
     * do nothing else, so what they do between tasks belongs to the pass too. */
    torch_thread.is_autograd_worker = ACQUIRE(autograd.is_hook_live);
    return true;
}

static bool capture_caller(struct device *device, void *stack)
{
    *(uint32_t *)stack = stack_capture_python(&device->stacks, 0);
    return true;
}

/* Only the low byte of a bool's register counts. */
static uint32_t kind_of(word keep_graph, word create_graph, word accumulate)
{
    return TRACE_BACKWARD_OBSERVED | ((uint8_t)keep_graph ? TRACE_KEEPS_GRAPH : 0) |
           ((uint8_t)create_graph ? TRACE_CREATES_GRAPH : 0) |
           ((uint8_t)accumulate ? 0 : TRACE_RETURNS_GRADIENTS);
}

/* Returns whether the call is the outermost. */
static bool begin_pass(uint32_t kind)
{
    bool is_nested = autograd_flags();
    torch_thread.backward_depth++;
    if (is_nested)
        return false;
    uint32_t caller = 0;
    session_visit_devices(torch_thread.last_device, capture_caller, &caller);
    HOLD(&lock);
    PUBLISH(autograd.caller, !autograd.passes || caller == autograd.caller ? caller : 0);
    PUBLISH(autograd.kind, !autograd.passes || kind == autograd.kind ? kind : 0);
    PUBLISH(autograd.passes, autograd.passes + 1);
    PUBLISH(autograd.is_hook_live, true);
    return true;
}

static void end_pass(const bool *is_outermost)
{
    torch_thread.backward_depth--;
    if (*is_outermost) {
        HOLD(&lock);
        PUBLISH(autograd.passes, autograd.passes - 1);
    }
}

/* A std::vector, which may be moved as bytes. */
struct tensor_list {
    void *first, *last, *end;
};

#define EXECUTE_HOOK(name, symbol)                                                                 \
    EXPORT struct tensor_list name(word, word, word, word, word, word, word,                       \
                                   word) __asm__(symbol);                                          \
    struct tensor_list name(word engine, word roots, word inputs, word keep_graph,                 \
                            word create_graph, word accumulate, word outputs, word extra)          \
    {                                                                                              \
        __attribute__((cleanup(end_pass))) bool is_outermost =                                     \
            begin_pass(kind_of(keep_graph, create_graph, accumulate));                             \
        return ((__typeof__(&name))REAL(symbol))(engine, roots, inputs, keep_graph, create_graph,  \
                                                 accumulate, outputs, extra);                      \
    }

/* Later versions take one more flag. */
EXECUTE_HOOK(execute_hook, EXECUTE)
EXECUTE_HOOK(execute_with_flag_hook, EXECUTE "b")
