/* Prints a man page or a shell's completion from the commands' own tables.
 * Usage: manuals pages | man PAGE | bash | zsh | fish PROGRAM */
#include <ctype.h>
#include <string.h>

#include "report/cli/options.h"
#include "tools/launcher/launcher.h"

static ARRAY(const struct command *) commands;

#define FOR_EACH_FLAG_OF(each, command)                                                            \
    FOR_EACH_TITLED (group, (command)->groups)                                                     \
        FOR_EACH_FLAG (each, group)

/* Prints each letter of `special` as its replacement. */
static void escape(const char *text, const char *special, const char *const *replacements)
{
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        fputs(found ? replacements[found - special] : (char[]){*text, 0}, stdout);
    }
}

#define ESCAPE(text, special, ...) escape(text, special, (const char *[]){__VA_ARGS__})

static void roff(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    ESCAPE(text, "\\-'`", "\\e", "\\-", "\\(aq", "\\(ga");
    fputs(after, stdout);
}

static char *page_name(const struct command *command)
{
    char *name = xstrdup(command->name);
    if (strchr(name, ' '))
        *strchr(name, ' ') = '-';
    return name;
}

static void heading(const char *macro, const char *title, const char *after)
{
    AUTO_FREE char *capitals = xstrdup(title);
    for (char *at = capitals; *at; at++)
        *at = (char)toupper(*at);
    roff(macro, capitals, after);
}

static void print_man(const struct command *command, const char *page)
{
    heading(".TH ", page, " 1 \"\" \"vramtrace " VRAMTRACE_VERSION "\"\n.nh\n.ad l\n");
    roff(".SH NAME\n", page, " \\- ");
    roff("", command->summary, "\n.SH SYNOPSIS\n");
    roff("", command->name, " ");
    roff("", command->usage, "\n");
    roff(".SH DESCRIPTION\n", command->about, command->subcommands ? ".SH COMMANDS\n" : "");
    for (const struct command *const *each = command->subcommands; each && *each; each++) {
        roff(".TP\n.B ", command_verb(*each), "\n");
        roff("", (*each)->summary, "\n");
    }
    FOR_EACH_TITLED (group, command->groups) {
        heading(".SH ", group->title, "\n");
        FOR_EACH_FLAG (flag, group) {
            AUTO_FREE char *value = flag_value(flag);
            printf(flag->letter ? ".TP\n\\fB\\-%c, " : ".TP\n\\fB", flag->letter);
            roff("\\-\\-", flag->name, "\\fR");
            roff(" \\fI", value, "\\fR\n");
            roff("", flag->help, "\n");
        }
    }
    FOR_EACH_TITLED (section, command->sections) {
        heading(".SH ", section->title, "\n.nf\n");
        roff("", section->text ?: "", "");
        if (section->print)
            section->print(stdout);
        puts(".fi");
    }
    puts(".SH SEE ALSO");
    ARRAY_FOREACH (other, &commands) {
        AUTO_FREE char *name = page_name(*other);
        if (*other != command)
            roff(".BR ", name, " (1)\n");
    }
}

static void print_verbs(const struct command *command)
{
    for (const struct command *const *each = command->subcommands; each && *each; each++)
        printf(" %s", command_verb(*each));
}

static void print_bash(void)
{
    puts("# Completion for vramtrace. Where it offers nothing, files complete.\n"
         "_vramtrace_offer() {\n"
         "    compopt +o default 2>/dev/null\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$1\" -- \"${current#=}\")\n"
         "}\n\n_vramtrace() {\n"
         "    local command=${COMP_WORDS[0]##*/} current=${COMP_WORDS[COMP_CWORD]}\n"
         "    local previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
         "    COMPREPLY=()\n"
         "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
         "    [[ $command == vramtrace && $COMP_CWORD -gt 1 ]] && command+=\" ${COMP_WORDS[1]}\"\n"
         "    if [[ \" ${COMP_WORDS[*]:0:COMP_CWORD} \" == *' -- '* ]]; then\n"
         "        [[ $previous == -- ]] && mapfile -t COMPREPLY < <(compgen -c -- \"$current\")\n"
         "        return\n    fi\n    case $command in");
    ARRAY_FOREACH (command, &commands) {
        printf("    '%s')\n        case $previous in\n", (*command)->name);
        FOR_EACH_FLAG_OF (flag, *command) {
            AUTO_FREE char *choices = flag_choices(flag, " ");
            if (!flag->value)
                continue;
            printf(flag->letter ? "        --%s | -%c)" : "        --%s)", flag->name,
                   flag->letter);
            printf(flag->takes_path ? " return ;;\n" : " _vramtrace_offer '%s'; return ;;\n",
                   choices);
        }
        printf("        esac\n        %s_vramtrace_offer '",
               (*command)->subcommands ? "" : "[[ $current == -* ]] && ");
        FOR_EACH_FLAG_OF (flag, *command)
            printf(flag->letter ? " --%s -%c" : " --%s", flag->name, flag->letter);
        print_verbs(*command);
        puts("'\n        ;;");
    }
    puts("    esac\n}\n\ncomplete -o default -F _vramtrace vramtrace vramtrace-report");
}

static void print_zsh_flag(const struct flag *flag, const char *dashes, const char *name,
                           const char *joiner)
{
    AUTO_FREE char *choices = flag_choices(flag, " ");
    printf("        '%s%s%s%s[", flag->value ? "*" : "", dashes, name, flag->value ? joiner : "");
    ESCAPE(flag->help, "'[]:", "'\\''", "\\[", "\\]", "\\:");
    printf(!flag->value       ? "]"
           : flag->takes_path ? "]:path:_files"
           : *choices         ? "]:value:(%s)"
                              : "]:value: ",
           choices);
    puts("' \\");
}

static void print_zsh(void)
{
    puts("#compdef vramtrace vramtrace-report\nlocal command=$service\n"
         "if [[ $command == vramtrace ]] && ((CURRENT > 2)); then\n"
         "    command+=\" $words[2]\"\n    shift words\n    ((CURRENT--))\nfi\ncase $command in");
    ARRAY_FOREACH (command, &commands) {
        printf("'%s')\n    _arguments -S \\\n", (*command)->name);
        FOR_EACH_FLAG_OF (flag, *command) {
            if (flag->letter)
                print_zsh_flag(flag, "-", (char[]){flag->letter, 0}, "+");
            print_zsh_flag(flag, "--", flag->name, "=");
        }
        printf("        '%s", (*command)->subcommands     ? "1:command:("
                              : (*command)->wraps_command ? "*:::command:_normal"
                                                          : "*:file:_files");
        print_verbs(*command);
        printf("%s'\n    ;;\n", (*command)->subcommands ? ")" : "");
    }
    puts("esac");
}

static void end_fish_rule(const char *help)
{
    fputs(" -d '", stdout);
    ESCAPE(help, "'", "\\'");
    puts("'");
}

static void print_fish(const struct command *command, const char *program)
{
    AUTO_FREE char *start =
        xasprintf(command->subcommands     ? "complete -c %s -n __fish_use_subcommand"
                  : *command_verb(command) ? "complete -c %s -n '__fish_seen_subcommand_from %s'"
                                           : "complete -c %s",
                  program, command_verb(command));
    for (const struct command *const *each = command->subcommands; each && *each; each++) {
        printf("%s -f -a %s", start, command_verb(*each));
        end_fish_rule((*each)->summary);
    }
    FOR_EACH_FLAG_OF (flag, command) {
        AUTO_FREE char *choices = flag_choices(flag, " ");
        printf(flag->letter ? "%s -l %s -s %c" : "%s -l %s", start, flag->name, flag->letter);
        if (flag->value)
            printf(flag->takes_path ? " -r" : " -x -a '%s'", choices);
        end_fish_rule(flag->help);
    }
}

int main(int argc, char **argv)
{
    const char *kind = argc > 1 ? argv[1] : "", *name = argc > 2 ? argv[2] : "";
    *ARRAY_PUSH(&commands) = &report_command;
    *ARRAY_PUSH(&commands) = &launcher_command;
    for (const struct command *const *each = launcher_command.subcommands; *each; each++)
        *ARRAY_PUSH(&commands) = *each;
    if (!strcmp(kind, "bash"))
        print_bash();
    if (!strcmp(kind, "zsh"))
        print_zsh();
    ARRAY_FOREACH (command, &commands) {
        AUTO_FREE char *page = page_name(*command);
        if (!strcmp(kind, "pages"))
            puts(page);
        if (!strcmp(kind, "man") && !strcmp(name, page))
            print_man(*command, page);
        if (!strcmp(kind, "fish") && !strcmp(name, *command_verb(*command) ? "vramtrace" : page))
            print_fish(*command, name);
    }
    return fflush(stdout) || ferror(stdout);
}
