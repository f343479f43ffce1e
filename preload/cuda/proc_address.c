/* cuGetProcAddress and the runtime's entry-point calls. They take a base name, and the version and
 * flags pick one of its ABIs. The real function always answers first. */
#include <cuda.h>
#include <stdio.h>

#include "preload/cuda/resolve.h"
#include "preload/cuda/wrapper.h"

/* The newest cudaTypedefs.h that hooks.def was compared with. */
#define NEWEST_KNOWN_VERSION 13050

struct question {
    const char *name;
    void **answer;
    int version;
    uint64_t flags; /* the runtime numbers its flags as the driver does */
};

static bool needs_wrapper(int result, const struct question *question)
{
    return result == CUDA_SUCCESS && question->name && question->answer && *question->answer &&
           !is_own_code(*question->answer);
}

static void note_unknown_abi(const struct question *question)
{
    char reason[96];
    snprintf(reason, sizeof(reason), "vramtrace does not know its form in CUDA %d.%d",
             question->version / 1000, question->version % 1000 / 10);
    note_unwrapped(question->name, reason);
}

/* The row for an answer, or NULL, with a note where that leaves a gap. */
static const struct hook *hook_for(const struct call *call, const struct question *question)
{
    enum default_stream stream = call->hook->default_stream;
    if (question->flags & CU_GET_PROC_ADDRESS_LEGACY_STREAM)
        stream = LEGACY;
    if (question->flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
        stream = PER_THREAD;
    bool is_hooked;
    const struct hook *hook =
        hook_by_version(question->name, question->version, stream, &is_hooked);
    if (is_hooked && !hook)
        note_unknown_abi(question);
    return hook;
}

/* A version from the future may have changed the ABI. It has not if the answer for a version that
 * we know is the same function. */
static bool answers_as_known_version(const struct call *call, const struct hook *hook, void *answer)
{
    void *known = NULL;
    struct call again = *call;
    again.args[1].pointer = &known;
    again.args[2].number = NEWEST_KNOWN_VERSION;
    again.args[4].pointer = NULL;
    if (call_real(&again) != CUDA_SUCCESS || !known)
        return false;
    /* From the runtime, the known answer comes already wrapped by the driver's hook. */
    return known == answer || (is_own_code(known) && known == wrapper_for(hook, answer));
}

/* (name, &answer, version, flags[, &status]) */
int on_get_proc_address(struct call *call)
{
    const union argument *args = call->args;
    struct question question = {args[0].pointer, args[1].pointer, args[2].integer, args[3].number};
    int result = call_real(call);
    const struct hook *hook = needs_wrapper(result, &question) ? hook_for(call, &question) : NULL;
    if (!hook)
        return result;
    if (question.version <= NEWEST_KNOWN_VERSION ||
        answers_as_known_version(call, hook, *question.answer))
        *question.answer = wrapper_for(hook, *question.answer);
    else
        note_unknown_abi(&question);
    return result;
}

/* (name, &answer, flags[, &status]), at the version of the runtime that answers. */
int on_entry_point(struct call *call)
{
    const union argument *args = call->args;
    struct question question = {args[0].pointer, args[1].pointer, 0, args[2].number};
    int result = call_real(call);
    if (!needs_wrapper(result, &question))
        return result;
    int (*get_version)(int *) = resolve_near(call->real, "cudaRuntimeGetVersion");
    if (get_version)
        get_version(&question.version);
    const struct hook *hook = hook_for(call, &question);
    if (hook && question.version <= NEWEST_KNOWN_VERSION)
        *question.answer = wrapper_for(hook, *question.answer);
    else if (hook)
        note_unknown_abi(&question);
    return result;
}
