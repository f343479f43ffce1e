#include <errno.h>
#include <signal.h>
#include <string.h>

#include "report/cli/commands.h"

/* A reader that has seen enough, as `head` has, is no failure, and the budget still decides. */
static bool finish_output(struct error *error)
{
    /* An earlier write failed, and errno has moved on since. One more brings the cause back. */
    if (ferror(stdout))
        fputc('\n', stdout);
    errno = EIO;
    return (!fflush(stdout) && !ferror(stdout)) || errno == EPIPE ||
           fail(error, "cannot write the output: %s", strerror(errno));
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    struct options options = {0};
    struct error error;
    enum status status = STATUS_OK;
    if (!options_parse(&options, argc, argv, &error))
        status = error.message[0] ? STATUS_FAILED : STATUS_OK;
    else if (options.version)
        puts("vramtrace-report " VRAMTRACE_VERSION);
    else
        status = run_report(&options, &error);
    if (status != STATUS_FAILED && !finish_output(&error))
        status = STATUS_FAILED;
    if (status == STATUS_FAILED)
        tell("%s", error.message);
    options_deinit(&options);
    return (int)status;
}
