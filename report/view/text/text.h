/* The report as text, in 80 columns. */
#pragma once

#include "report/analysis/formula/estimate.h"
#include "report/analysis/report.h"
#include "report/analysis/usage/breakdown.h"
#include "report/view/text/screen.h"

void text_report(struct screen *screen, const struct report *report);
/* The lines about the run as a whole: simulated, cut short, and what the recording lacks. */
void text_run(struct screen *screen, const struct report *report);
void text_device(struct screen *screen, const struct device_report *device);

/* `vramtrace estimate`, and the tensors that one layer saves under the textbook's terms. */
void text_estimate(struct screen *screen, const struct estimate *estimate);
void text_estimated_layer(struct screen *screen, const struct estimate *estimate);

/* A section starts with screen_heading() and ends its last line, or prints nothing at all. */
typedef void text_section(struct screen *screen, const struct device_report *device);

text_section text_oom, text_peak, text_findings, text_holders, text_cells, text_buckets,
    text_timeline, text_cache, text_device_memory, text_compiled, text_sites, text_modules,
    text_size_classes, text_forward, text_serving, text_theory, text_advice, text_target,
    text_explanation;

/* Prints nothing, and returns false, where there is no plan and none was asked for. It leaves out
 * how to make the changes if that would take more than `most_lines`. */
bool text_plan(struct screen *screen, const struct device_report *device, int most_lines);
void text_plan_table(struct screen *screen, const struct plan *plan);

/* The start of text_oom(), for a run that died. `plan_lines` is as for text_plan(). */
void text_verdict(struct screen *screen, const struct device_report *device, int plan_lines);
/* text_findings(), but no more than so many. */
void text_first_findings(struct screen *screen, const struct device_report *device, int most);

/* Pieces for sections to share. */
void text_site_rows(struct screen *screen, const site_list *sites, size_t most, struct unit unit);
/* The user's line with its text, and below it the library's. Nothing where there is no stack. */
void text_location(struct screen *screen, int indent, const struct location *location);
/* Whose local variable a finding's holder is. Nothing where it is no local. */
void text_holder(struct screen *screen, int indent, const struct holder *holder);
/* `usage` may be NULL. */
void text_holder_table(struct screen *screen, const struct holder_usage *usage);
/* A whole line for the user to copy. */
void text_paste(struct screen *screen, int indent, const char *line);
