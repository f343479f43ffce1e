/* What `vramtrace fit` prints: progress on standard error, and the answer on standard output. */
#pragma once

#include "tools/launcher/fit/loop.h"

/* On a terminal, one line that is rewritten as the run goes on. */
void summary_show_running(const struct probe *probe);
void summary_show_finished(const struct probe *probe);

void summary_print_text(const struct fit_loop *loop, const struct fit_options *options);
void summary_print_json(const struct fit_loop *loop, const struct fit_options *options);

/* On standard error: the end of the output of a run that failed for another reason than memory,
 * and the simulated GPU's warnings about the run that gave the answer. */
void summary_relay_output(const struct fit_loop *loop);
