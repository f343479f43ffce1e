#include "report/cli/load.h"

/* A quick look, where report_create() would read every event or refuse without saying which way. */
enum glance {
    GLANCE_UNREADABLE,
    GLANCE_OTHER_RANK,
    GLANCE_WANTED
};

static enum glance glance_at(const char *path, const struct options *options)
{
    struct error error;
    /* A pipe can be read only once. */
    struct source *source = is_recording(path) ? source_open_recent(path, 0, &error) : NULL;
    if (!source)
        return GLANCE_UNREADABLE;
    bool wanted = !options->one_rank || source->run.rank == options->rank;
    source_close(source);
    return wanted ? GLANCE_WANTED : GLANCE_OTHER_RANK;
}

bool load_fleet(struct fleet *fleet, const struct job_files *files, const struct options *options,
                struct progress_bar *bar, struct report_visitor visitor, struct error *error)
{
    const path_list *paths = &files->paths;
    ARRAY_FOREACH (path, &files->leftovers)
        fleet_add_leftover(fleet, *path);
    fail(error, "no trace%s is of rank %d", files->leftovers.count ? " of the latest job" : "",
         options->rank);
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        progress_bar_start_file(bar, path, i, paths->count);
        if (options->one_rank && glance_at(path, options) == GLANCE_OTHER_RANK)
            continue;
        struct report *report = report_create(path, &options->request, error);
        if (!report) {
            if (paths->count > 1 && glance_at(path, options) == GLANCE_UNREADABLE)
                fleet_add_unreadable(fleet, error->message);
            continue;
        }
        if (options->one_rank && report->source->run.rank != options->rank) {
            report_destroy(report);
            continue;
        }
        bool visited = !visitor.visit || visitor.visit(visitor.context, report, error);
        fleet_add(fleet, report);
        if (!visited)
            return false;
    }
    fleet_finish(fleet);
    /* A rank that was left out on purpose is not missing. */
    const struct report_request *request = &options->request;
    if (options->one_rank || request->one_device || request->window.by_step ||
        request->window.by_time)
        fleet->missing_ranks.count = 0;
    return fleet->processes;
}
