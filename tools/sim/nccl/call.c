#include "tools/sim/nccl/call.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tools/sim/nccl/mailboxes.h"

#define MOST_FLOAT_BYTES 256
/* PyTorch's watchdog can't see a wait inside a call, so this repeats its default time limit. */
#define PATIENCE_SECONDS 600

static const struct {
    size_t size;
    enum number_type type;
} data_types[] = {
    {1, NUMBER_I8},  {1, NUMBER_U8},    {4, NUMBER_I32},   {4, NUMBER_U32},
    {8, NUMBER_I64}, {8, NUMBER_U64},   {2, NUMBER_OTHER}, {4, NUMBER_F32},
    {8, NUMBER_F64}, {2, NUMBER_OTHER}, {1, NUMBER_OTHER}, {1, NUMBER_OTHER},
};

static __thread int group_depth;
static __thread struct call *queue;
static __thread size_t queue_length;
static __thread struct call own_broadcast; /* the latest in the open group */

static bool is_collective(const struct call *call)
{
    return call->pattern != PATTERN_SEND && call->pattern != PATTERN_RECEIVE;
}

static size_t input_size(const struct call *call)
{
    return call->piece_size * (call->sliced ? (size_t)call->communicator->size : 1);
}

static size_t output_size(const struct call *call)
{
    return call->piece_size *
           (call->pattern == PATTERN_GATHER ? (size_t)call->communicator->size : 1);
}

static void mark_output(const struct call *call, enum contents contents)
{
    if (vramtrace_sim_is_device(call->output))
        vramtrace_sim_mark(call->output, output_size(call), contents);
}

static long double combine(enum reduction reduction, long double left, long double right)
{
    switch (reduction) {
    case REDUCE_PRODUCT:
        return left * right;
    case REDUCE_MAXIMUM:
        return left > right ? left : right;
    case REDUCE_MINIMUM:
        return left < right ? left : right;
    default:
        return left + right;
    }
}

static void reduce_into_output(const struct call *call, int sender, const char *piece)
{
    int size = call->communicator->size;
    for (size_t at = 0; at < call->piece_size; at += number_size(call->type)) {
        long double value = combine(call->reduction, number_load(call->type, call->output + at),
                                    number_load(call->type, piece + at));
        if (call->reduction == REDUCE_AVERAGE && sender == size - 1)
            value /= size;
        number_store(call->type, call->output + at, value);
    }
}

/* Senders come in the order of their ranks. */
static void accept(struct call *call, int sender, const char *data, enum contents contents)
{
    bool from_one = call->pattern == PATTERN_BROADCAST || call->pattern == PATTERN_RECEIVE;
    if (!call->output || (from_one && sender != call->peer))
        return;
    const char *piece = data + (call->sliced ? call->communicator->rank * call->piece_size : 0);
    if (call->pattern == PATTERN_GATHER)
        memmove(call->output + sender * call->piece_size, piece, call->piece_size);
    else if (from_one || sender == 0)
        memmove(call->output, piece, call->piece_size);
    else
        reduce_into_output(call, sender, piece);
    call->contents = least_known(call->contents, contents ?: CONTENTS_INEXACT);
}

/* Every other rank is taken to have sent what this one did. */
static enum result mirror(struct call *call)
{
    /* PyTorch gathers into a list by a group of broadcasts, one from each rank. */
    if (call->pattern == PATTERN_BROADCAST && group_depth) {
        if (call->input)
            own_broadcast = *call;
        else if (own_broadcast.input && input_size(&own_broadcast) == input_size(call))
            call->input = own_broadcast.input;
    }
    if (!is_collective(call) || !call->input) {
        mark_output(call, CONTENTS_UNKNOWN);
        return NCCL_SUCCESS;
    }
    char *own = malloc(input_size(call));
    if (!own)
        return NCCL_SYSTEM_ERROR;
    memcpy(own, call->input, input_size(call));
    enum contents contents = vramtrace_sim_contents(call->input, input_size(call));
    for (int sender = 0; sender < call->communicator->size; sender++)
        accept(call, sender, own, contents);
    free(own);
    mark_output(call, call->contents);
    return NCCL_SUCCESS;
}

static int message_count(const struct call *call)
{
    return is_collective(call) ? call->communicator->size : call->pattern == PATTERN_RECEIVE;
}

static bool is_done(const struct call *call)
{
    return call->sent && call->received == message_count(call);
}

/* Goes as far as it can without waiting. */
static enum result advance(struct call *call)
{
    struct mailboxes *mailboxes = call->communicator->mailboxes;
    bool collective = is_collective(call);
    if (!call->sent)
        call->sent = call->pattern == PATTERN_RECEIVE ||
                     mailboxes_send(mailboxes, collective ? EVERYONE : call->peer, call->input,
                                    call->input ? input_size(call) : 0);
    if (!call->sent)
        return mailboxes_rank_has_ended(mailboxes, call->peer) ? NCCL_REMOTE_ERROR : NCCL_SUCCESS;
    while (!is_done(call)) {
        int sender = collective ? call->received : call->peer;
        /* Asked first: a rank may send and then end. */
        bool has_ended = mailboxes_rank_has_ended(mailboxes, sender);
        const struct message *message = mailboxes_peek(mailboxes, sender, collective);
        if (!message)
            return has_ended ? NCCL_REMOTE_ERROR : NCCL_SUCCESS;
        accept(call, sender, message->data, message->contents);
        mailboxes_release(mailboxes, sender, collective);
        call->received++;
    }
    mark_output(call, call->contents);
    return NCCL_SUCCESS;
}

/* Calls that share a channel must keep their order. Others pass each other, or they might deadlock.
 */
static bool waits_behind_another(const struct call *call)
{
    for (const struct call *earlier = queue; earlier < call; earlier++)
        if (!is_done(earlier) && earlier->communicator == call->communicator &&
            (is_collective(call)
                 ? is_collective(earlier)
                 : earlier->pattern == call->pattern && earlier->peer == call->peer))
            return true;
    return false;
}

enum result finish_queued_calls(void)
{
    enum result result = NCCL_SUCCESS;
    time_t deadline = time(NULL) + PATIENCE_SECONDS;
    for (long pause_ns = 1000; result == NCCL_SUCCESS;
         pause_ns += pause_ns < 2000000 ? pause_ns : 0) {
        bool all_done = true;
        for (struct call *call = queue; call < queue + queue_length && !result; call++) {
            if (!is_done(call) && !waits_behind_another(call))
                result = advance(call);
            all_done &= is_done(call);
        }
        if (all_done)
            break;
        if (time(NULL) > deadline)
            result = NCCL_REMOTE_ERROR;
        nanosleep(&(struct timespec){.tv_nsec = pause_ns}, NULL);
    }
    free(queue);
    queue = NULL;
    queue_length = 0;
    return result;
}

/* All ranks must decide alike, so this looks at nothing but the call's own arguments. */
static bool moves_data(const struct call *call, CUstream stream)
{
    CUstreamCaptureStatus capture;
    if (call->type == NUMBER_OTHER || call->piece_size == 0 ||
        cuStreamIsCapturing(stream, &capture) != CUDA_SUCCESS || capture)
        return false;
    return input_size(call) <= (number_is_float(call->type) ? MOST_FLOAT_BYTES : SIM_LARGEST_COPY);
}

enum result call_submit(struct call call, int data_type, CUstream stream)
{
    if (!call.communicator || (size_t)data_type >= COUNT_OF(data_types) || call.peer < 0 ||
        call.peer >= call.communicator->size)
        return NCCL_INVALID_ARGUMENT;
    call.type = data_types[data_type].type;
    call.piece_size = call.count * data_types[data_type].size;
    call.contents = CONTENTS_EXACT;
    if (!moves_data(&call, stream)) {
        mark_output(&call, CONTENTS_UNKNOWN);
        return NCCL_SUCCESS;
    }
    if (!call.communicator->mailboxes)
        return mirror(&call);
    struct call *grown = realloc(queue, (queue_length + 1) * sizeof(*queue));
    if (!grown)
        return NCCL_SYSTEM_ERROR;
    queue = grown;
    queue[queue_length++] = call;
    return group_depth ? NCCL_SUCCESS : finish_queued_calls();
}

enum result ncclGroupStart(void)
{
    if (group_depth++ == 0)
        own_broadcast.input = NULL;
    return NCCL_SUCCESS;
}

enum result ncclGroupEnd(void)
{
    if (group_depth == 0)
        return NCCL_INVALID_USAGE;
    return --group_depth ? NCCL_SUCCESS : finish_queued_calls();
}
