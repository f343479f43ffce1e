#include "report/cli/options.h"

#include <string.h>

#include "report/base/size.h"
#include "report/cli/estimate_options.h"
#include "report/cli/values.h"
#include "report/read/settings.h"

#define HELP_COLUMN 24

enum code {
    FLAG_HELP = 'h',
    FLAG_JSON = 256,
    FLAG_HTML,
    FLAG_EXPORT,
    FLAG_FOLLOW,
    FLAG_DIFF,
    FLAG_WHY,
    FLAG_WHAT_IF,
    FLAG_FAIL_ABOVE,
    FLAG_USER_CODE,
    FLAG_VERSION,
    FLAG_DEVICE,
    FLAG_RANK,
    FLAG_STEP,
    FLAG_FROM,
    FLAG_TO,
};

/* A row without a name starts a section of the help. */
static const struct flag {
    enum code code;
    const char *name, *value, *help;
} flags[] = {
    {.help = "Options"},
    {FLAG_JSON, "json", NULL, "print JSON, with sizes in bytes"},
    {FLAG_HTML, "html", "FILE", "write a page to explore, which works offline"},
    {FLAG_EXPORT, "export", "csv|timeline|perfetto|snapshot|folded",
     "print the data in another tool's format"},
    {FLAG_FOLLOW, "follow", NULL, "watch a running job, and report when it ends"},
    {FLAG_DIFF, "diff", "OTHER", "show what changed from the run OTHER to TRACE"},
    {FLAG_WHY, "why", "FILE[:LINE]", "explain the buckets of what this line allocates"},
    {FLAG_WHAT_IF, "what-if", "ALLOC_CONF",
     "replay under these allocator settings too; repeatable"},
    {FLAG_FAIL_ABOVE, "fail-above", "SIZE", "exit with 1 if peak reserved memory exceeds SIZE"},
    {FLAG_USER_CODE, "user-code", "PATH", "count this folder or package as your own; repeatable"},
    {FLAG_HELP, "help", NULL, "show this help"},
    {FLAG_VERSION, "version", NULL, "show the version"},
    {.help = "Choosing a part"},
    {FLAG_DEVICE, "device", "N", "only this GPU"},
    {FLAG_RANK, "rank", "N", "only this rank, among several traces"},
    {FLAG_STEP, "step", "N[-M]", "only these steps; 0 is all before the first"},
    {FLAG_FROM, "from", "TIME", "only from this time into the run: 90, 250ms or 1h30m"},
    {FLAG_TO, "to", "TIME", "only up to this time"},
};

static void print_flag(FILE *out, const struct flag *flag)
{
    int width = fprintf(out, "  %s--%s%s%s", flag->code == FLAG_HELP ? "-h, " : "", flag->name,
                        flag->value ? " " : "", flag->value ?: "");
    if (width + 2 > HELP_COLUMN) {
        fputc('\n', out);
        width = 0;
    }
    fprintf(out, "%*s%s\n", HELP_COLUMN - width, "", flag->help);
}

void options_print_help(FILE *out)
{
    fputs("Usage: vramtrace-report [OPTION]... TRACE...\n"
          "\n"
          "Says what filled the GPU. TRACE is a file that libvramtrace.so wrote, or a\n"
          "PyTorch memory snapshot. Several of them, or a folder, give one report on all\n"
          "the ranks of a job; a folder gives its latest job. - is standard input.\n",
          out);
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        if (flag->name)
            print_flag(out, flag);
        else
            fprintf(out, "\n%s:\n", flag->help);
    }
    fprintf(out,
            "\nDescribing the job, for the theory:\n%s"
            "\nExit status:\n"
            "  0 on success, 1 if peak reserved memory exceeds --fail-above, and 2 for bad\n"
            "  usage, an input that cannot be read, output that cannot be written, or a\n"
            "  budget that cannot be checked because the tracer gave up.\n"
            "\nExamples:\n"
            "  vramtrace-report trace.bin\n"
            "  vramtrace-report --html memory.html trace.bin\n"
            "  vramtrace-report --follow trace.bin\n"
            "  vramtrace-report --diff before.bin after.bin\n"
            "  vramtrace-report --what-if expandable_segments:True trace.bin\n"
            "  vramtrace-report --step 3 --export csv trace.bin > step3.csv\n"
            "  vramtrace-report --fail-above 38GiB traces/\n",
            job_options_help);
}

static bool apply_flag(struct options *options, enum code code, const char *value,
                       struct error *error)
{
    struct report_request *request = &options->request;
    struct window *window = &request->window;
    struct settings settings = settings_default();
    if (value && !value[0] && code != FLAG_WHAT_IF)
        return fail(error, "the value is empty");
    switch (code) {
    case FLAG_HELP:
        return options->help = true;
    case FLAG_VERSION:
        return options->version = true;
    case FLAG_JSON:
        return options->json = true;
    case FLAG_FOLLOW:
        return options->follow = true;
    case FLAG_HTML:
        return (options->html = value);
    case FLAG_DIFF:
        return (options->diff = value);
    case FLAG_WHY:
        return (request->why = value);
    case FLAG_EXPORT:
        return (options->export = export_named(value, error));
    case FLAG_USER_CODE:
        return (*ARRAY_PUSH(&options->user_code) = value);
    case FLAG_WHAT_IF:
        *ARRAY_PUSH(&options->what_if) = value;
        return settings_parse(&settings, value, error);
    case FLAG_FAIL_ABOVE:
        return options->has_budget = size_parse(value, &options->budget, error);
    case FLAG_DEVICE:
        return request->one_device = parse_index(value, &request->device, error);
    case FLAG_RANK:
        return options->one_rank = parse_index(value, &options->rank, error);
    case FLAG_STEP:
        return window->by_step = parse_steps(value, &window->first_step, &window->last_step, error);
    case FLAG_FROM:
        return window->by_time = parse_duration(value, &window->from_ns, error);
    case FLAG_TO:
        return window->by_time = parse_duration(value, &window->to_ns, error);
    }
    return true;
}

/* --follow and --fail-above go with any output, and a page can be written beside JSON. */
static bool check_combination(const struct options *options, struct error *error)
{
    const struct {
        bool clash;
        const char *first, *second;
    } pairs[] = {
        {options->export && options->json, "export", "json"},
        {options->export && options->html, "export", "html"},
        {options->export && options->diff, "export", "diff"},
        {options->export && options->request.why, "export", "why"},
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

static bool refuse_flag(int code, const char *word, struct error *error)
{
    if (code == ':')
        return fail(error, "%s needs a value", word);
    if (optopt >= FLAG_JSON || optopt == FLAG_HELP)
        return fail(error, "%.*s takes no value", (int)strcspn(word, "="), word);
    if (optopt)
        return fail(error, "unknown option '-%c'; --help lists them", optopt);
    return fail(error, "unknown option '%s'; --help lists them", word);
}

bool options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    struct option rows[COUNT_OF(flags) + JOB_OPTION_COUNT + 1] = {0};
    size_t count = 0;
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        if (flag->name)
            rows[count++] = (struct option){
                flag->name, flag->value ? required_argument : no_argument, NULL, (int)flag->code};
    job_options_list(rows + count);

    struct report_request *request = &options->request;
    request->window.to_ns = UINT64_MAX;
    optind = 0;
    for (int code, row = 0; (code = getopt_long(argc, argv, ":h", rows, &row)) != -1;) {
        if (code == ':' || code == '?')
            return refuse_flag(code, argv[optind - 1], error);
        if (is_job_option(code)) {
            if (!job_option_apply(&options->job, code, optarg, error))
                return false;
            request->theory = &options->job;
        } else if (!apply_flag(options, code, optarg, error)) {
            return fail(error, "--%s: %s", rows[row].name, error->message);
        }
    }
    while (optind < argc)
        *ARRAY_PUSH(&options->traces) = argv[optind++];
    request->user_code = (struct user_code){options->user_code.items, options->user_code.count};
    request->what_if = options->what_if.items;
    request->what_if_count = options->what_if.count;
    return options->help || options->version || check_combination(options, error);
}

void options_deinit(struct options *options)
{
    ARRAY_FREE(&options->traces);
    ARRAY_FREE(&options->user_code);
    ARRAY_FREE(&options->what_if);
}
