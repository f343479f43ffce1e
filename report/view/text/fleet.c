#include "report/view/text/fleet.h"

#include <string.h>

#include "report/base/size.h"
#include "report/view/doubts.h"
#include "report/view/text/text.h"

/* A longer table goes to the end, so that it does not push the answer off the screen. */
#define MOST_LEADING_ROWS 32

#define NAME_WIDTH 22

void text_remarks(struct screen *screen, const struct fleet *fleet, remarker *make)
{
    remark_list remarks = {0};
    make(&remarks, fleet);
    ARRAY_FOREACH (remark, &remarks) {
        if (remark->style == STYLE_CODE) {
            text_paste(screen, remark->indent, remark->text);
            continue;
        }
        screen_pad(screen, remark->indent);
        if (*remark->label)
            screen_put(screen, remark->style, "%s", remark->label);
        screen_wrap(screen, *remark->label ? STYLE_PLAIN : remark->style, remark->indent ? 4 : 2,
                    "%s", remark->text);
    }
    remarks_free(&remarks);
}

static void text_member(struct screen *screen, const struct fleet *fleet,
                        const struct member *member, struct unit unit)
{
    enum bucket order[BUCKET_COUNT];
    buckets_by_size(member->at_peak, order);
    int style = member == fleet->worst ? STYLE_BOLD : STYLE_PLAIN;
    screen_put(screen, style, member == fleet->worst ? "> " : "  ");
    screen_cell(screen, style, NAME_WIDTH, WHO(fleet, member));
    screen_amount(screen, style, 10, unit, member->allocated);
    screen_amount(screen, style, 10, unit, member->reserved);
    screen_put(screen, style, "%7s", COUNT(member->steps));
    screen_put(screen, STYLE_BUCKET + (int)order[0], "  %-11.10s",
               member->allocated ? bucket_name(order[0]) : "-");
    screen_line(screen, member->ending <= ENDED_NOT_YET ? STYLE_PLAIN : STYLE_BAD, "%s",
                phrase_ending(member).text);
}

static void text_members(struct screen *screen, const struct fleet *fleet)
{
    struct unit unit = unit_for(fleet->worst->reserved);
    screen_heading(screen, "PEAKS, in %-*s%10s%10s%7s  %-11s%s", NAME_WIDTH - 8, unit.name,
                   "allocated", "reserved", "steps", "mostly", "ending");
    screen_newline(screen);
    ARRAY_FOREACH (member, &fleet->by_rank)
        text_member(screen, fleet, *member, unit);
}

void text_fleet(struct screen *screen, const struct fleet *fleet)
{
    const struct device_report *worst = fleet_worst_device(fleet);
    if (!worst || !fleet_is_many(fleet) || (worst->request->why && fleet->processes == 1)) {
        text_remarks(screen, fleet, remark_on_leftovers);
        text_report(screen, fleet->worst_report);
        return;
    }
    screen_line(screen, STYLE_BOLD, "JOB of %s process%s%s", COUNT(fleet->processes),
                fleet->processes == 1 ? "" : "es", fleet->simulated ? ", SIMULATED" : "");
    text_doubts(screen, &fleet->doubts);
    text_remarks(screen, fleet, remark_on_job);
    bool table_leads = fleet->members.count <= MOST_LEADING_ROWS;
    if (table_leads)
        text_members(screen, fleet);
    text_sharing(screen, fleet);
    if (fleet->findings.count) {
        screen_heading(screen, "FINDINGS on all GPUs, by the most bytes at stake on one");
        screen_newline(screen);
        text_remarks(screen, fleet, remark_on_findings);
    }

    screen_heading(screen, "IN DETAIL: %s", WHO(fleet, fleet->worst));
    screen_line(screen, STYLE_DIM, " (%s chooses another)",
                fleet->processes == 1     ? "--device"
                : fleet->worst->rank >= 0 ? "--rank"
                                          : "naming its file");
    text_run(screen, fleet->worst_report);
    text_device(screen, worst);
    if (!table_leads)
        text_members(screen, fleet);
}
