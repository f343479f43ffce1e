#include "report/view/doubts.h"

#include <string.h>

#include "report/view/json/json.h"

#define MOST_LISTED 3

static const struct {
    const char *name, *sentence;
} directions[] = {
    [TRACE_NEEDS_EITHER] = {"either", "A real run may need more memory, or less."},
    [TRACE_NEEDS_MORE] = {"more", "A real run may need more memory."},
    [TRACE_NEEDS_LESS] = {"less", "A real run may need less memory."},
};

static size_t count_alike(const doubt_list *doubts, const struct doubt *doubt)
{
    size_t count = 0;
    ARRAY_FOREACH (other, doubts)
        count += strcmp(other->what, doubt->what) == 0;
    return count;
}

static void text_doubt(struct screen *screen, const struct doubt *doubt, size_t other_lines)
{
    AUTO_FREE char *place = xasprintf("%s:%u", basename(doubt->file), doubt->line);
    AUTO_FREE char *others =
        xasprintf(" and %zu more line%s", other_lines, other_lines == 1 ? "" : "s");
    screen_put(screen, STYLE_WARNING, "DOUBT ");
    screen_wrap(screen, STYLE_PLAIN, 2, "%s%s: %s. %s", *doubt->file ? place : "native code",
                other_lines ? others : "", doubt->what, directions[doubt->direction].sentence);
}

void text_doubts(struct screen *screen, const doubt_list *doubts)
{
    size_t listed = 0, left = doubts->count;
    ARRAY_FOREACH (doubt, doubts) {
        if (listed == MOST_LISTED || !doubt_is_first_of_kind(doubts, doubt))
            continue;
        size_t alike = count_alike(doubts, doubt);
        text_doubt(screen, doubt, alike - 1);
        listed++;
        left -= alike;
    }
    if (left)
        screen_line(screen, STYLE_DIM, "  --json has %zu more doubt%s.", left,
                    left == 1 ? "" : "s");
}

static json_t *json_doubt(const struct doubt *doubt)
{
    AUTO_FREE char *what = xasprintf("%s. %s", doubt->what, directions[doubt->direction].sentence);
    return json_pack("{so so so ss}", "file", json_optional(doubt->file), "line",
                     json_known(doubt->line, *doubt->file), "what", json_text(what), "direction",
                     directions[doubt->direction].name);
}

json_t *json_doubts(const doubt_list *doubts)
{
    return JSON_LIST(doubt, doubts, json_doubt(doubt));
}
