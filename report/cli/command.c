#include "report/cli/command.h"

#include <getopt.h>
#include <stdint.h>
#include <string.h>

#include "report/base/memory.h"

#define HELP_COLUMN 24
#define FIRST_CODE 256 /* getopt_long() gives this plus a flag's position */

FLAG_READER(flag_switch)
{
    return *(bool *)field = true;
}

FLAG_READER(flag_text)
{
    return (*(const char **)field = text);
}

FLAG_READER(flag_list)
{
    return flag_text(flag, text, (void *)ARRAY_PUSH((text_list *)field), error);
}

FLAG_READER(flag_count)
{
    char *end = NULL;
    uint64_t count = *(uint64_t *)field = strtoull(text, &end, 10);
    return (!*end && count >= 1 && count <= flag->most) ||
           fail(error, "'%s' is not a whole number from 1 to %llu", text, flag->most);
}

static const char *choice_of(const struct flag *flag, size_t index)
{
    return flag->names ? flag->names[index + 1] : flag->choice ? flag->choice(index) : NULL;
}

FLAG_READER(flag_name)
{
    for (unsigned i = 0; choice_of(flag, i); i++)
        if (!strcasecmp(text, choice_of(flag, i)))
            return (*(unsigned *)field = i + 1);
    AUTO_FREE char *known = flag_choices(flag, ", ");
    return fail(error, "'%s' is not one of %s", text, known);
}

char *flag_choices(const struct flag *flag, const char *separator)
{
    char *list = xstrdup("");
    for (size_t i = 0; choice_of(flag, i); i++) {
        AUTO_FREE char *before = list;
        list = xasprintf("%s%s%s", before, i ? separator : "", choice_of(flag, i));
    }
    return list;
}

char *flag_value(const struct flag *flag)
{
    return flag->value && !*flag->value ? flag_choices(flag, "|") : xstrdup(flag->value ?: "");
}

const char *command_verb(const struct command *command)
{
    const char *space = strchr(command->name, ' ');
    return space ? space + 1 : "";
}

static void print_flag(const struct flag *flag, FILE *out)
{
    AUTO_FREE char *value = flag_value(flag);
    int width = flag->letter ? fprintf(out, "  -%c, ", flag->letter) : fprintf(out, "  ");
    width += fprintf(out, "--%s%s%s", flag->name, *value ? " " : "", value);
    if (width + 2 > HELP_COLUMN) {
        fputc('\n', out);
        width = 0;
    }
    fprintf(out, "%*s%s\n", HELP_COLUMN - width, "", flag->help);
}

void command_print_help(const struct command *command, FILE *out)
{
    fprintf(out, "Usage: %s %s\n\n%s", command->name, command->usage, command->about);
    for (const struct command *const *each = command->subcommands; each && *each; each++)
        fprintf(out, "%s  %-9s %s\n", each == command->subcommands ? "\nCommands:\n" : "",
                command_verb(*each), (*each)->summary);
    FOR_EACH_TITLED (group, command->groups) {
        fprintf(out, "\n%s:\n", group->title);
        FOR_EACH_FLAG (flag, group)
            print_flag(flag, out);
    }
    FOR_EACH_TITLED (section, command->sections) {
        fprintf(out, "\n%s:\n%s", section->title, section->text ?: "");
        if (section->print)
            section->print(out);
    }
}

static bool refuse(const struct command *command, int code, const char *word, struct error *error)
{
    if (code == ':')
        return fail(error, "%s needs a value", word);
    if (optopt >= FIRST_CODE)
        return fail(error, "%.*s takes no value", (int)strcspn(word, "="), word);
    if (optopt)
        return fail(error, "unknown option '-%c'; %s --help lists them", optopt, command->name);
    return fail(error, "unknown option '%s'; %s --help lists them", word, command->name);
}

struct target {
    const struct flag *flag;
    void *field;
};

static bool apply(const struct command *command, struct target target, struct error *error)
{
    const struct flag *flag = target.flag;
    if (!flag->read) {
        command_print_help(command, stdout);
        return fail(error, "%s", "");
    }
    if (flag->value && !*optarg && !flag->may_be_empty)
        return fail(error, "--%s: the value is empty", flag->name);
    return flag->read(flag, optarg, target.field, error) ||
           fail(error, "--%s: %s", flag->name, error->message);
}

char **command_parse(const struct command *command, int argc, char **argv, void *options,
                     struct error *error)
{
    ARRAY(struct option) rows = {0};
    ARRAY(struct target) targets = {0}; /* by code */
    char letters[64];
    char *end = stpcpy(letters, command->wraps_command ? "+:" : ":");
    FOR_EACH_TITLED (group, command->groups) {
        FOR_EACH_FLAG (flag, group) {
            int code = FIRST_CODE + (int)rows.count;
            struct target target = {flag, (char *)options + group->offset + flag->field};
            *ARRAY_PUSH(&rows) = (struct option){flag->name, flag->value != NULL, NULL, code};
            *ARRAY_AT(&targets, code) = target;
            if (flag->letter) {
                targets.items[(unsigned char)flag->letter] = target;
                end += sprintf(end, "%c%s", flag->letter, flag->value ? ":" : "");
            }
        }
    }
    ARRAY_PUSH(&rows);
    bool goes_on = true;
    optind = 0;
    for (int code; goes_on && (code = getopt_long(argc, argv, letters, rows.items, NULL)) != -1;)
        goes_on = code == ':' || code == '?' || !targets.items
                      ? refuse(command, code, argv[optind - 1], error)
                      : apply(command, targets.items[code], error);
    ARRAY_FREE(&rows);
    ARRAY_FREE(&targets);
    return goes_on ? argv + optind : NULL;
}

int command_refuse(const char *who, const struct error *error)
{
    if (!error->message[0])
        return 0;
    fprintf(stderr, "%s: %s\n", who, error->message);
    return STATUS_USAGE;
}
