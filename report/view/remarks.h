/* What stands out in a job, in the sentences that the terminal and the page both show. */
#pragma once

#include "report/analysis/runs/fleet.h"
#include "report/view/text/screen.h"
#include "report/view/wording.h"

struct remark {
    int style; /* of the label, or of a text without one. STYLE_CODE is a line to paste */
    int indent;
    const char *label;
    char *text; /* follows the label directly */
};

typedef ARRAY(struct remark) remark_list;

/* Each adds what applies. remark_on_job() includes the two after it. */
typedef void remarker(remark_list *remarks, const struct fleet *fleet);
remarker remark_on_job, remark_on_gave_up, remark_on_leftovers, remark_on_findings;
void remarks_free(remark_list *remarks);

/* "rank 3, GPU 3". Without a rank, the file's name stands in where there are several files. */
struct phrase phrase_member(const struct fleet *fleet, const struct member *member);
#define WHO(fleet, member) (phrase_member(fleet, member).text)
struct phrase phrase_ending(const struct member *member);
