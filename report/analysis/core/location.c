#include "report/analysis/core/location.h"

#include <string.h>

#include "report/read/source_text.h"

/* What follows the last `count` separators. */
static const char *last_components(const char *path, int count)
{
    const char *at = path + strlen(path);
    while (at > path && !((at[-1] == '/' || at[-1] == '\\') && --count == 0))
        at--;
    return at;
}

static const char *shorten(const struct source *source, const struct frame *frame)
{
    if (!frame->is_python || strstr(frame->file, "-packages"))
        return last_components(frame->file, 1);
    const char *within = path_within(frame->file, source->run.directory);
    return within != frame->file ? within : last_components(frame->file, 2);
}

struct code_line code_line_of(struct source *source, const struct frame *frame)
{
    struct source_text text = source_text_find(source, frame);
    return (struct code_line){
        .file = frame->file,
        .short_file = shorten(source, frame),
        .function = frame->function,
        .text = text.text,
        .line = frame->line,
        .text_is_newer = text.newer,
    };
}

struct location location_of(struct source *source, const struct origins *origins, uint32_t stack)
{
    struct call_site site = call_site_of(origins, stack);
    return (struct location){code_line_of(source, site.line), code_line_of(source, site.inner)};
}
