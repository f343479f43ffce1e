/* The JSON of any number of processes, in the shape of one's. Each device and finding also says
 * which rank and trace it is from, and "job" has what shows only across them. */
#pragma once

#include "report/analysis/runs/fleet.h"
#include "report/view/json/json.h"

/* Holds the entries of processes that are gone from memory, in a temporary file. All zeros is an
 * empty one. */
struct json_spool {
    FILE *file;
    ARRAY(struct spooled) devices, findings;
};

bool json_spool_add(struct json_spool *spool, const struct report *report, struct error *error);
/* The whole document, for a finished fleet of the same processes. */
bool json_spool_print(struct json_spool *spool, const struct fleet *fleet, FILE *out,
                      struct error *error);
void json_spool_deinit(struct json_spool *spool);

/* The document with the devices and findings of the worst process alone. */
json_t *json_worst_report(const struct fleet *fleet);
