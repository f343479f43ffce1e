#include "report/view/wording.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct phrase phrase_line(const struct code_line *line)
{
    struct phrase phrase;
    /* Of a path too long for the phrase, the end says most. */
    size_t length = strlen(line->short_file);
    size_t room = sizeof phrase.text - sizeof ":4294967295";
    const char *file = line->short_file + (less_or_zero(length, room));
    if (line->line)
        snprintf(phrase.text, sizeof phrase.text, "%s:%" PRIu32, file, line->line);
    else if (line->function[0])
        snprintf(phrase.text, sizeof phrase.text, "%s", line->function);
    else
        snprintf(phrase.text, sizeof phrase.text, "%s", file[0] ? file : "(no stack)");
    return phrase;
}

struct phrase phrase_when(uint32_t step, enum phase phase)
{
    struct phrase phrase;
    if (step)
        snprintf(phrase.text, sizeof phrase.text, "step %" PRIu32 ", %s", step, phase_name(phase));
    else
        snprintf(phrase.text, sizeof phrase.text, "%s", phase_name(phase));
    return phrase;
}

struct phrase phrase_count(uint64_t count)
{
    struct phrase phrase = {0};
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    for (int from = 0, to = 0; from < length; from++) {
        if (from && (length - from) % 3 == 0)
            phrase.text[to++] = ',';
        phrase.text[to++] = digits[from];
    }
    return phrase;
}

struct phrase phrase_sighting(const struct sighting *sighting)
{
    const struct recorded_census *census = sighting->census;
    struct phrase phrase;
    if (census->is_at_failure || census->is_at_exit)
        snprintf(phrase.text, sizeof phrase.text, "at %s",
                 census->is_at_exit ? "exit" : "the failure");
    else if (sighting->is_in_gap)
        snprintf(phrase.text, sizeof phrase.text, "after %.1f s", (double)census->time_ns / 1e9);
    else
        snprintf(phrase.text, sizeof phrase.text, "in %.200s", WHEN(&sighting->mark));
    return phrase;
}

const char *command_without_folder(const char *command)
{
    const char *slash = command[0] == '/' ? memrchr(command, '/', strcspn(command, " ")) : NULL;
    return slash ? slash + 1 : command;
}
