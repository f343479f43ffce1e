/* A command as a table, from which come its parsing, its --help, its man page and its completion.
 */
#pragma once

#include <stddef.h>
#include <stdio.h>

#include "report/base/error.h"
#include "report/base/memory.h"

typedef ARRAY(const char *) text_list;

struct flag;

/* Stores what `text` says. A message leaves out the flag's name. */
typedef bool flag_reader(const struct flag *flag, const char *text, void *field,
                         struct error *error);

#define FLAG_READER(name)                                                                          \
    bool name(__attribute__((unused)) const struct flag *flag,                                     \
              __attribute__((unused)) const char *text, void *field,                               \
              __attribute__((unused)) struct error *error)

struct flag {
    const char *name;  /* NULL ends a table */
    const char *value; /* NULL for a switch, and "" to list the choices */
    const char *help;
    flag_reader *read; /* NULL for --help */
    size_t field;      /* an offset in the group's structure */
    char letter;
    bool takes_path, may_be_empty;
    unsigned long long most;             /* for flag_count() */
    const char *const *names;            /* the choices, from 1 up to NULL */
    const char *(*choice)(size_t index); /* or the same from 0 */
};

#define HELP_FLAG                                                                                  \
    {                                                                                              \
        "help", NULL, "show this help", .letter = 'h'                                              \
    }

/* Into a bool, a text, a list of texts, a uint64_t from 1, and an enum that `names` names. */
flag_reader flag_switch, flag_text, flag_list, flag_count, flag_name;

struct command {
    const char *name; /* with its program's */
    const char *usage;
    const char *summary; /* for lists of commands */
    const char *about;
    struct flag_group {
        const char *title; /* NULL ends the list */
        const struct flag *flags;
        size_t offset; /* of its structure in the command's options */
    } groups[4];
    /* Lines that stand as they are. */
    struct help_section {
        const char *title, *text;
        void (*print)(FILE *out); /* in place of `text` */
    } sections[4];
    bool wraps_command; /* its operands are another command, with options of its own */
    const struct command *const *subcommands; /* ends with NULL */
    /* argv[0] is the command's last word. Returns the exit status. */
    int (*main)(int argc, char **argv);
};

#define FOR_EACH_FLAG(each, group)                                                                 \
    for (const struct flag *each = (group)->flags; each->name; each++)
#define FOR_EACH_TITLED(each, array)                                                               \
    for (__typeof__(&(array)[0]) each = (array); each->title; each++)

#define STATUS_USAGE 2

/* Fills in `options`, and returns the operands, which end with NULL. Returns NULL where there is no
 * more to do: after --help, which empties the error's message, or for bad usage. */
char **command_parse(const struct command *command, int argc, char **argv, void *options,
                     struct error *error);
void command_print_help(const struct command *command, FILE *out);
/* Prints the error, if it has a message, and returns the exit status for that. */
int command_refuse(const char *who, const struct error *error);

/* A flag's choices with `separator` between them, and its value as the help shows it. Free both. */
char *flag_choices(const struct flag *flag, const char *separator);
char *flag_value(const struct flag *flag);
/* The subcommand's own word, or "" for a program. */
const char *command_verb(const struct command *command);
