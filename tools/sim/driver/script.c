#include "tools/sim/driver/script.h"

#include <string.h>

#include "tools/sim/services.h"

#define MOST_FRAMES 256

static bool is_installed(const char *file)
{
    return strstr(file, "/site-packages/") || strstr(file, "/dist-packages/") ||
           strstr(file, "/lib/python3") || strstr(file, "/torchinductor_") ||
           strncmp(file, "<frozen", 7) == 0;
}

bool script_position(struct script_position *position)
{
    struct python_frame frames[MOST_FRAMES];
    python_attach();
    size_t count = python_frames(frames, MOST_FRAMES);
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        struct python_place place;
        if (!python_describe(&frames[i], &place))
            continue;
        if (!found)
            position->innermost = place;
        position->user = place;
        found = true;
        if (!is_installed(place.file))
            break;
    }
    return found;
}

uint64_t script_stack_hash(void)
{
    python_attach();
    return python_frames_hash();
}

bool script_frame(size_t depth, struct python_place *place)
{
    struct python_frame frames[MOST_FRAMES];
    python_attach();
    return depth < MOST_FRAMES && python_frames(frames, depth + 1) > depth &&
           python_describe(&frames[depth], place);
}

bool vramtrace_sim_runs_in(const char *part)
{
    struct python_place place;
    return script_frame(0, &place) && strstr(place.file, part);
}
