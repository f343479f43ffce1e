#include "report/cli/options.h"

#include <string.h>

#include "report/base/size.h"
#include "report/cli/job_flags.h"
#include "report/cli/values.h"
#include "report/read/settings.h"

static FLAG_READER(read_export)
{
    unsigned number = 0;
    return flag_name(flag, text, &number, error) &&
           (*(const struct export **)field = exports[number - 1]);
}

static const char *export_choice(size_t index)
{
    return exports[index] ? exports[index]->name : NULL;
}

static FLAG_READER(read_allocator)
{
    unsigned number = 0;
    return flag_name(flag, text, &number, error) &&
           (*(const struct framework **)field = &frameworks[number - 1]);
}

static const char *allocator_choice(size_t index)
{
    return frameworks[index].name ? frameworks[index].key : NULL;
}

static FLAG_READER(read_what_if)
{
    struct settings settings = settings_default();
    return settings_parse(&settings, text, error) && flag_list(flag, text, field, error);
}

static FLAG_READER(read_budget)
{
    struct options *options = field;
    return options->has_budget = size_parse(text, &options->budget, error);
}

static FLAG_READER(read_device)
{
    struct report_request *request = field;
    return request->one_device = parse_index(text, &request->device, error);
}

static FLAG_READER(read_rank)
{
    struct options *options = field;
    return options->one_rank = parse_index(text, &options->rank, error);
}

static FLAG_READER(read_steps)
{
    struct window *window = field;
    return window->by_step = parse_steps(text, &window->first_step, &window->last_step, error);
}

static FLAG_READER(read_time)
{
    struct window *window = field;
    return window->by_time = parse_duration(
               text, strcmp(flag->name, "to") ? &window->from_ns : &window->to_ns, error);
}

#define FIELD(name) .field = offsetof(struct options, name)

static const struct flag flags[] = {
    {"brief", NULL, "print the answer alone, in 24 lines", flag_switch, FIELD(brief)},
    {"json", NULL, "print JSON, with sizes in bytes", flag_switch, FIELD(json)},
    {"html", "FILE", "write a page to explore, which works offline", flag_text, FIELD(html),
     .takes_path = true},
    {"export", "", "print the data in another tool's format", read_export, FIELD(export),
     .choice = export_choice},
    {"follow", NULL, "watch a running job, and report when it ends", flag_switch, FIELD(follow)},
    {"diff", "OTHER", "show what changed from the run OTHER to TRACE", flag_text, FIELD(diff),
     .takes_path = true},
    {"why", "FILE[:LINE]", "explain the buckets of what this line allocates", flag_text,
     FIELD(request.why), .takes_path = true},
    {"what-if", "ALLOC_CONF", "replay under these allocator settings too; repeatable", read_what_if,
     FIELD(what_if), .may_be_empty = true},
    {"target", "SIZE|GPU", "plan the changes with which the job fits this GPU", read_target,
     FIELD(request.target)},
    {"fail-above", "SIZE", "exit with 1 if peak reserved memory exceeds SIZE", read_budget,
     .field = 0},
    {"user-code", "PATH", "count this folder or package as your own; repeatable", flag_list,
     FIELD(user_code), .takes_path = true},
    HELP_FLAG,
    {"version", NULL, "show the version", flag_switch, FIELD(version)},
    {0},
};

static const struct flag part_flags[] = {
    {"device", "N", "only this GPU", read_device, FIELD(request)},
    {"rank", "N", "only this rank, among several traces", read_rank, .field = 0},
    {"allocator", "", "whose tensors, where one GPU has several frameworks", read_allocator,
     FIELD(request.allocator), .choice = allocator_choice},
    {"step", "N[-M]", "only these steps; 0 is all before the first", read_steps,
     FIELD(request.window)},
    {"from", "TIME", "only from this time into the run: 90, 250ms or 1h30m", read_time,
     FIELD(request.window)},
    {"to", "TIME", "only up to this time", read_time, FIELD(request.window)},
    {0},
};

const struct command report_command = {
    "vramtrace-report",
    "[OPTION]... TRACE...",
    "say what filled the GPU",
    "Says what filled the GPU. TRACE is a file that libvramtrace.so wrote, or a\n"
    "PyTorch memory snapshot. Several of them, or a folder, give one report on all\n"
    "the ranks of a job; a folder gives its latest job. - is standard input.\n",
    {{"Options", flags, 0},
     {"Choosing a part", part_flags, 0},
     {"Describing the job, for the theory", job_flags, offsetof(struct options, job)}},
    .sections =
        {{"Exit status",
          .text = "  0 on success, 1 if peak reserved memory exceeds --fail-above, and 2 for bad\n"
                  "  usage, an input that cannot be read, output that cannot be written, or a\n"
                  "  budget that cannot be checked because the tracer gave up.\n"},
         {"Examples", .text = "  vramtrace-report trace.bin\n"
                              "  vramtrace-report --html memory.html trace.bin\n"
                              "  vramtrace-report --target 24GiB trace.bin\n"
                              "  vramtrace-report --follow trace.bin\n"
                              "  vramtrace-report --diff before.bin after.bin\n"
                              "  vramtrace-report --what-if expandable_segments:True trace.bin\n"
                              "  vramtrace-report --step 3 --export csv trace.bin > step3.csv\n"
                              "  vramtrace-report --fail-above 38GiB traces/\n"}},
};

/* --follow and --fail-above go with any output, and a page can be written beside JSON. */
static bool check_combination(const struct options *options, struct error *error)
{
    const struct {
        bool clash;
        const char *first, *second;
    } pairs[] = {
        {options->brief && options->json, "brief", "json"},
        {options->brief && options->export, "brief", "export"},
        {options->brief && options->diff, "brief", "diff"},
        {options->brief && options->request.why, "brief", "why"},
        {options->brief && options->html, "brief", "html"},
        {options->export && options->json, "export", "json"},
        {options->export && options->html, "export", "html"},
        {options->export && options->diff, "export", "diff"},
        {options->export && options->request.why, "export", "why"},
        {options->export && options->request.target.bytes, "export", "target"},
        {options->diff && options->request.target.bytes, "diff", "target"},
        {options->request.why && options->request.target.bytes, "why", "target"},
        {options->diff && options->html, "diff", "html"},
        {options->diff && options->request.why, "diff", "why"},
        {options->html && options->request.why, "html", "why"},
        {options->html && options->json && !strcmp(options->html, "-"), "html -", "json"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (pairs[i].clash)
            return fail(error, "--%s cannot be combined with --%s", pairs[i].first,
                        pairs[i].second);
    if (options->request.window.from_ns > options->request.window.to_ns)
        return fail(error, "--to comes before --from");
    ARRAY_FOREACH (trace, &options->traces)
        if (options->follow && is_standard_input(*trace))
            return fail(error, "--follow needs a file or a folder, not standard input");
    if (options->traces.count)
        return true;
    if (options->html)
        return fail(error, "--html needs the page's name, then a trace: --html page.html TRACE");
    if (options->diff)
        return fail(error, "--diff needs two runs: --diff OTHER TRACE");
    return fail(error, "no trace was named; try `vramtrace-report trace.bin`, or --help");
}

bool options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    static const struct job unstated;
    struct report_request *request = &options->request;
    request->window.to_ns = UINT64_MAX;
    char **operands = command_parse(&report_command, argc, argv, options, error);
    if (!operands)
        return false;
    while (*operands)
        *ARRAY_PUSH(&options->traces) = *operands++;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): both began as zeros */
    request->theory = memcmp(&options->job, &unstated, sizeof unstated) ? &options->job : NULL;
    request->user_code = (struct user_code){options->user_code.items, options->user_code.count};
    request->what_if = options->what_if.items;
    request->what_if_count = options->what_if.count;
    return options->version || check_combination(options, error);
}

void options_deinit(struct options *options)
{
    ARRAY_FREE(&options->traces);
    ARRAY_FREE(&options->user_code);
    ARRAY_FREE(&options->what_if);
}
