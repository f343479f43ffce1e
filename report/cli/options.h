/* vramtrace-report's command line. */
#pragma once

#include <stdio.h>

#include "report/analysis/formula/job.h"
#include "report/analysis/report.h"
#include "report/cli/command.h"
#include "report/view/export/export.h"

/* Texts point into argv. `request` points into the structure, which therefore must not move. */
struct options {
    bool version;
    bool json, follow, brief;
    const char *html;            /* the page's path, or NULL */
    const char *diff;            /* the other run's path, or NULL */
    const struct export *export; /* or NULL */
    bool has_budget;
    uint64_t budget; /* for peak reserved */
    bool one_rank;
    int rank;
    struct report_request request;
    struct job job;
    text_list traces, user_code, what_if;
};

/* `options` starts as all zeros, and needs options_deinit() even after a failure. After
 * --help it fails without a message. */
bool options_parse(struct options *options, int argc, char **argv, struct error *error);
void options_deinit(struct options *options);

extern const struct command report_command;
