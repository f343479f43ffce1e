#include <string.h>

#include "tools/launcher/launcher.h"

static int dispatch(int argc, char **argv)
{
    bool wants_version = false;
    struct error error;
    char **words = command_parse(&launcher_command, argc, argv, &wants_version, &error);
    if (!words)
        return command_refuse("vramtrace", &error);
    if (wants_version) {
        puts("vramtrace " VRAMTRACE_VERSION);
        return 0;
    }
    if (!*words || !strcmp(*words, "help")) {
        command_print_help(&launcher_command, *words ? stdout : stderr);
        return *words ? 0 : STATUS_USAGE;
    }
    for (const struct command *const *each = launcher_command.subcommands; *each; each++)
        if (!strcmp(*words, command_verb(*each)))
            return (*each)->main(argc - (int)(words - argv), words);
    if (!strcmp(*words, "report"))
        fail(&error, "the report is a program of its own: vramtrace-report TRACE");
    else
        fail(&error, "unknown command '%s' (see vramtrace --help)", *words);
    return command_refuse("vramtrace", &error);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    perror("vramtrace: cannot write to standard output");
    return status ?: STATUS_USAGE;
}
