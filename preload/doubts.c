#include "preload/doubts.h"

#include <stdlib.h>
#include <string.h>

#include "preload/base/lock.h"
#include "preload/output/definitions.h"
#include "preload/output/sink.h"
#include "preload/record.h"

static struct lock lock;
static bool is_writing;
static struct doubt {
    char *file, *what;
    uint32_t line;
    enum trace_direction direction;
} doubts[TRACE_MAX_DOUBTS];
static size_t count;

static void write_doubt(const struct doubt *doubt)
{
    uint32_t file = define_text(doubt->file), what = define_text(doubt->what);
    define_record(TRACE_DOUBT, FIELDS(file, doubt->line, doubt->direction, what));
}

void record_doubt(const char *file, uint32_t line, enum trace_direction direction, const char *what)
{
    UNDISTURBED();
    HOLD(&lock);
    for (const struct doubt *old = doubts; old < doubts + count; old++)
        if (old->line == line && !strcmp(old->file, file) && !strcmp(old->what, what))
            return;
    if (count == TRACE_MAX_DOUBTS)
        return;
    struct doubt doubt = {strdup(file), strdup(what), line, direction};
    if (!doubt.file || !doubt.what) {
        free(doubt.file);
        free(doubt.what);
        return;
    }
    doubts[count++] = doubt;
    if (is_writing)
        write_doubt(&doubt);
}

void doubts_start_writing(void)
{
    UNDISTURBED();
    HOLD(&lock);
    is_writing = true;
    for (size_t i = 0; i < count; i++)
        write_doubt(&doubts[i]);
}

void doubts_stop_writing(void)
{
    is_writing = false;
}
