#include "report/cli/commands.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "report/base/size.h"
#include "report/cli/follow.h"
#include "report/cli/load.h"
#include "report/view/diff_views.h"
#include "report/view/json/fleet.h"
#include "report/view/page/html.h"
#include "report/view/text/brief.h"
#include "report/view/text/fleet.h"

struct session {
    const struct options *options;
    struct progress_bar bar;
    struct job_files files;
    struct fleet fleet;
    struct json_spool spool;
    struct export_stream stream;
    bool export_begun;
};

void tell(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);
    fflush(stdout);
    struct screen screen = {.out = stderr, .width = INT32_MAX};
    screen_line(&screen, STYLE_PLAIN, "vramtrace-report: %s", text);
}

/* For the views that have no place for it. */
static void tell_omissions(const struct fleet *fleet)
{
    struct screen screen = {.out = stderr, .width = INT32_MAX};
    fflush(stdout);
    text_remarks(&screen, fleet, remark_on_gave_up);
    text_remarks(&screen, fleet, remark_on_leftovers);
}

static bool load(struct session *session, struct report_visitor visitor, struct error *error)
{
    bool loaded = load_fleet(&session->fleet, &session->files, session->options, &session->bar,
                             visitor, error);
    progress_bar_clear(&session->bar);
    return loaded;
}

static bool export_one(void *context, const struct report *report, struct error *error)
{
    (void)error;
    struct session *session = context;
    const struct export *export = session->options->export;
    if (!session->export_begun && export->begin)
        export->begin(&session->stream);
    session->export_begun = true;
    export_report(export, &session->stream, report);
    return true;
}

static bool run_export(struct session *session, struct error *error)
{
    const struct export *export = session->options->export;
    bool several = session->files.paths.count > 1 && !session->options->one_rank;
    if (export->binary && isatty(STDOUT_FILENO))
        return fail(error, "--export %s is not text: send it to a file with > FILE", export->name);
    session->stream = (struct export_stream){.out = stdout, .several_processes = several};
    if (!load(session, (struct report_visitor){export->process ? NULL : export_one, session},
              error))
        return false;
    if (export->process) {
        export->process(&session->stream, session->fleet.worst_report);
        progress_bar_clear(&session->bar);
        if (session->fleet.processes > 1)
            tell("a %s holds one process; this is of the worst, %s", export->name,
                 session->fleet.worst_report->source->run.path);
    }
    if (export->end)
        export->end(&session->stream);
    tell_omissions(&session->fleet);
    return true;
}

static bool compare(struct session *session, const struct fleet *before, struct error *error)
{
    const struct fleet *after = &session->fleet;
    if (!before->worst || !after->worst)
        return fail(error, "%s: no use of a GPU was recorded, so there is nothing to compare",
                    (before->worst ? after : before)->worst_report->source->run.path);
    if (before->unreadable.count)
        return fail(error, "%s", before->unreadable.items[0]);
    struct diff diff = diff_of(fleet_worst_device(before), fleet_worst_device(after));
    if (session->options->json) {
        json_t *root = json_worst_report(after);
        json_object_set_new(root, "diff", json_diff(&diff));
        json_print(stdout, root);
    } else {
        struct screen screen = screen_on(stdout);
        text_diff(&screen, &diff, fleet_is_many(before) || fleet_is_many(after));
    }
    tell_omissions(before);
    tell_omissions(after);
    diff_deinit(&diff);
    return true;
}

static bool run_diff(struct session *session, struct error *error)
{
    const struct options *options = session->options;
    const struct report_visitor nobody = {0};
    struct job_files files = {0};
    struct fleet before = {0};
    bool compared = job_files_find(&files, &options->diff, 1, error) &&
                    load_fleet(&before, &files, options, &session->bar, nobody, error) &&
                    load(session, nobody, error) && compare(session, &before, error);
    fleet_deinit(&before);
    job_files_free(&files);
    return compared;
}

static char *page_that_fits(const struct fleet *fleet)
{
    const size_t what_mail_lets_through = 4500000;
    ARRAY(struct charts) all = {0};
    ARRAY_FOREACH (device, &fleet->worst_report->devices)
        *ARRAY_PUSH(&all) = charts_of(device, fleet->worst_report->devices.count);
    char *page = NULL;
    for (bool thinned = true; thinned;) {
        free(page);
        page = html_page(fleet, all.items);
        thinned = false;
        ARRAY_FOREACH (charts, &all)
            thinned |= strlen(page) > what_mail_lets_through && charts_thin(charts);
    }
    ARRAY_FOREACH (charts, &all)
        charts_deinit(charts);
    ARRAY_FREE(&all);
    return page;
}

static bool write_page(struct session *session, const char *path, struct error *error)
{
    /* Made before the file is opened, so that an interrupted read leaves the old page whole. */
    AUTO_FREE char *page = page_that_fits(&session->fleet);
    progress_bar_clear(&session->bar);
    if (!strcmp(path, "-")) {
        fputs(page, stdout);
        return true;
    }
    FILE *file = fopen(path, "we");
    bool written = file && fputs(page, file) >= 0;
    if ((file && fclose(file)) || !written)
        return fail(error, "cannot write %s: %s", path, strerror(errno));
    tell("wrote %s (%s)", path, SIZE(strlen(page)));
    return true;
}

static bool spool_one(void *spool, const struct report *report, struct error *error)
{
    return json_spool_add(spool, report, error);
}

static bool run_views(struct session *session, struct error *error)
{
    const struct options *options = session->options;
    /* `--html traces/?.bin` would make a page of the first trace. */
    if (options->html && is_recording(options->html))
        return fail(error, "--html: %s is a trace, and stays one. The page's name comes first",
                    options->html);
    bool spools = options->json && session->files.paths.count > 1;
    if (!load(session, (struct report_visitor){spools ? spool_one : NULL, &session->spool}, error))
        return false;
    if (options->html && !write_page(session, options->html, error))
        return false;
    if (spools)
        return json_spool_print(&session->spool, &session->fleet, stdout, error);
    struct screen screen = screen_on(stdout);
    if (options->json)
        json_print(stdout, json_worst_report(&session->fleet));
    else if (options->brief)
        text_brief(&screen, &session->fleet);
    else if (!options->html)
        text_fleet(&screen, &session->fleet);
    return true;
}

static enum status check_budget(const struct fleet *fleet, uint64_t budget, struct error *error)
{
    const struct member *fullest = NULL;
    size_t over = 0;
    ARRAY_FOREACH (member, &fleet->members) {
        over += member->reserved > budget;
        if (!fullest || member->reserved > fullest->reserved)
            fullest = member;
    }
    if (!over && fleet->gave_up.count) {
        fail(error,
             "the peak is unknown, so the budget cannot be checked: the tracer gave up in %s",
             fleet->gave_up.items[0]);
        return STATUS_FAILED;
    }
    if (!fullest)
        tell("no use of a GPU was recorded, so the budget was not put to the test");
    else if (over)
        tell("OVER BUDGET: %s reserved %s at its peak, which exceeds %s by %s%s",
             WHO(fleet, fullest), SIZE(fullest->reserved), SIZE(budget),
             SIZE(fullest->reserved - budget), over > 1 ? "; others exceed it too" : "");
    else
        tell("within budget: peak reserved is %s of %s%s", SIZE(fullest->reserved), SIZE(budget),
             fleet->first_failure ? ", but the run failed"
             : fleet->running     ? ", but the run has not ended"
             : fleet->incomplete  ? ", but the run was cut short"
                                  : "");
    return over ? STATUS_OVER_BUDGET : STATUS_OK;
}

static enum status run_session(struct session *session, struct error *error)
{
    const struct options *options = session->options;
    if (!job_files_find(&session->files, options->traces.items, options->traces.count, error))
        return STATUS_FAILED;
    bool shown = options->export ? run_export(session, error)
                 : options->diff ? run_diff(session, error)
                                 : run_views(session, error);
    const struct fleet *fleet = &session->fleet;
    progress_bar_clear(&session->bar);
    ARRAY_FOREACH (message, &fleet->unreadable)
        if (shown || strcmp(*message, error->message) != 0)
            tell("%s", *message);
    if (!shown)
        return STATUS_FAILED;
    enum status status =
        options->has_budget ? check_budget(fleet, options->budget, error) : STATUS_OK;
    if (!fleet->unreadable.count)
        return status;
    fail(error, "%zu of %zu files could not be read, and the report is without them",
         fleet->unreadable.count, session->files.paths.count);
    return STATUS_FAILED;
}

enum status run_report(struct options *options, struct error *error)
{
    if (options->follow && !follow(options, error))
        return STATUS_FAILED;
    struct session session = {.options = options};
    /* An export prints as it reads, and would tear the bar. */
    progress_bar_init(&session.bar, !options->export || !isatty(STDOUT_FILENO));
    options->request.progress = progress_bar_progress(&session.bar);
    enum status status = run_session(&session, error);
    options->request.progress = (struct progress){0};
    json_spool_deinit(&session.spool);
    fleet_deinit(&session.fleet);
    job_files_free(&session.files);
    return status;
}
