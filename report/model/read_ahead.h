/* Makes batches of events on a second thread, while the caller's takes the earlier ones. */
#pragma once

#include <stddef.h>

#include "report/read/event.h"

/* Small enough to stay in the first-level cache while each analysis goes over it. */
#define BATCH_EVENTS 512

struct batch {
    struct event events[BATCH_EVENTS];
    size_t count;    /* 0 after the last */
    double progress; /* from 0 to 1 */
};

/* `take` gets each batch that `make` fills, in order, and on the caller's thread. `make` must
 * change nothing that `take` reads. A short stream, or a machine with one processor, gets no
 * thread. */
void read_ahead(void (*make)(void *context, struct batch *batch),
                void (*take)(void *context, struct batch *batch), void *context);
