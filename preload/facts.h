/* What is known of the run and its devices. It is kept, because it may be learnt before the trace
 * is open, and a forked child's trace needs it too. record.h has the functions that add to it. */
#pragma once

/* Adds what the process can tell of itself, and writes all facts from here on. */
void facts_start_writing(void);
void facts_stop_writing(void);
