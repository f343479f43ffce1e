/* A job's processes and GPUs as text. */
#pragma once

#include "report/analysis/runs/fleet.h"
#include "report/view/text/screen.h"
#include "report/view/wording.h"

/* What stands out, a row for each member, and the worst in detail. */
void text_fleet(struct screen *screen, const struct fleet *fleet);
/* Two of its parts: what stands out, and the findings of all members. */
void text_fleet_summary(struct screen *screen, const struct fleet *fleet);
void text_fleet_findings(struct screen *screen, const struct fleet *fleet);

/* "rank 3, GPU 3". Without a rank, the file's name stands in where there are several files. */
struct phrase phrase_member(const struct fleet *fleet, const struct member *member);
#define WHO(fleet, member) (phrase_member(fleet, member).text)
/* Two lines of the summary, where they apply. */
void text_gave_up(struct screen *screen, const struct fleet *fleet);
void text_leftovers(struct screen *screen, const struct fleet *fleet);
