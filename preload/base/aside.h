/* Work with descriptors, out of the program's reach. Any of its threads may close or replace any
 * descriptor between two of our calls, so no check makes one safe to use. The work is therefore
 * done by a thread with a table of descriptors to itself, while the caller waits. Where no such
 * thread can be had, the caller does the work.
 *
 * The work runs with signals blocked. It may not touch the trace's mapped pages, call say(), or
 * leave a descriptor open. These functions keep errno, and may be called in a signal handler. */
#pragma once

typedef void aside_work(void *data);

/* In a thread that lasts as long as the work, and has the caller's thread-local variables. */
void aside(aside_work *work, void *data);
/* The same, with a copy of the program's standard streams. */
void aside_with_streams(aside_work *work, void *data);
