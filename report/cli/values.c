#include "report/cli/values.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "report/base/memory.h"
#include "report/base/size.h"

#define LONGEST_DURATION_NS 1e19L
#define LARGEST_TARGET (UINT64_C(1) << 50)

/* Moves past the digits at `*text`. False where there are none, or too many. */
static bool take_number(const char **text, uint32_t *number)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end = NULL;
    unsigned long long value = strtoull(*text, &end, 10);
    *text = end;
    *number = (uint32_t)value;
    return value <= INT32_MAX;
}

bool parse_index(const char *text, int *index, struct error *error)
{
    const char *at = text;
    uint32_t number = 0;
    if (!take_number(&at, &number) || *at)
        return fail(error, "'%s' is not a whole number from 0", text);
    *index = (int)number;
    return true;
}

bool parse_steps(const char *text, uint32_t *first, uint32_t *last, struct error *error)
{
    const char *at = text;
    *first = 0;
    bool valid = *at == '-' ? at[1] != '\0' : take_number(&at, first);
    *last = *first;
    if (valid && *at == '-') {
        *last = UINT32_MAX;
        valid = !*++at || take_number(&at, last);
    }
    if (!valid || *at)
        return fail(error, "'%s' is not a step or a range of steps, such as 3 or 3-5", text);
    return *first <= *last || fail(error, "'%s' ends before it starts", text);
}

static long double unit_nanoseconds(const char *unit, size_t length)
{
    static const struct {
        const char *name;
        long double nanoseconds;
    } units[] = {{"", 1e9L},   {"ns", 1},      {"us", 1e3L},   {"ms", 1e6L},   {"s", 1e9L},
                 {"m", 6e10L}, {"min", 6e10L}, {"h", 3.6e12L}, {"d", 8.64e13L}};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strlen(units[i].name) == length && !strncasecmp(unit, units[i].name, length))
            return units[i].nanoseconds;
    return 0;
}

bool parse_duration(const char *text, uint64_t *nanoseconds, struct error *error)
{
    long double total = 0;
    const char *at = text;
    do {
        char *end = NULL;
        long double number = strtold(at, &end);
        const char *unit = end + strspn(end, " ");
        size_t length = strcspn(unit, "0123456789. ");
        long double scale = unit_nanoseconds(unit, length);
        /* `1h30` could mean minutes or seconds. */
        bool lacks_unit = !length && (at != text || *unit);
        if (end == at || !(number >= 0) || scale == 0 || lacks_unit)
            return fail(error, "'%s' is not a time, such as 90, 250ms or 1h30m", text);
        total += number * scale;
        at = unit + length;
    } while (*at);
    if (total > LONGEST_DURATION_NS)
        return fail(error, "'%s' is too long", text);
    *nanoseconds = (uint64_t)roundl(total);
    return true;
}

FLAG_READER(read_target)
{
    struct target *target = field;
    *target = (struct target){.gpu = gpu_profile_find(text)};
    if (target->gpu)
        target->bytes = target->gpu->memory_mib * MIB;
    else if (!size_parse(text, &target->bytes, error))
        return fail(error,
                    "'%s' is neither a size, such as 24GiB, nor a known GPU, such as "
                    "rtx4090 or a100-40gb",
                    text);
    if (target->bytes < MIB || target->bytes > LARGEST_TARGET)
        return fail(error, "no GPU has %s of memory; write a size as 24GiB", SIZE(target->bytes));
    return true;
}
