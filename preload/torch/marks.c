#include "preload/torch/marks.h"

#include "preload/session.h"
#include "preload/torch/abi.h"
#include "preload/torch/autograd.h"
#include "preload/torch/census.h"

#define ENTER_REGION "_ZN5torch8autograd8profiler25record_function_enter_newERK"
#define ENTER_REGION_NEW ENTER_REGION STRING "RKSt8optionalIS7_E"
#define ENTER_REGION_OLD ENTER_REGION OLD_STRING "RKSt8optionalISsE"

static bool write_mark(struct device *device, void *label)
{
    if (torch_devices[device->index].settings_version) {
        struct moment moment = moment_now(device, autograd_flags());
        uint32_t stack = stack_capture_python(&device->stacks, autograd_caller());
        events_mark(&device->events, &moment, stack, define_text(label));
    }
    return false;
}

void mark(const char *label)
{
    session_visit_devices(0, write_mark, (void *)label);
    census_note_mark(label);
}

/* torch.autograd.profiler.record_function comes here whether a profiler is running or not. */
OBJECT_HOOK(enter_region_hook, ENTER_REGION_NEW)
{
    mark(STRING_LETTERS(a0));
    return CALL_OBJECT_FUNCTION(REAL(ENTER_REGION_NEW));
}

OBJECT_HOOK(enter_region_old_hook, ENTER_REGION_OLD)
{
    mark(STRING_LETTERS(a0));
    return CALL_OBJECT_FUNCTION(REAL(ENTER_REGION_OLD));
}
