#include "preload/torch/library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload/base/lock.h"
#include "preload/base/status.h"
#include "preload/output/identity.h"
#include "preload/record.h"
#include "preload/torch/allocator.h"
#include "preload/torch/pinned.h"
#include "preload/torch/savers.h"

#define COUNT_DEVICES "_ZN3c104cuda28device_count_ensure_non_zeroEv"

struct torch_library torch_library;

/* Where the version stands: in a file beside the folder of the module that defines `symbol`. */
static const struct {
    const char *symbol, *file, *before;
} version_files[] = {
    {"initModule", "version.py", "__version__ = '"},
    {"_ZN3c108GradMode10is_enabledEv", "version.py", "__version__ = '"},
    {"_ZN3c108GradMode10is_enabledEv", "build-version", ""},
};

static void record_version(void)
{
    struct native_place *place = malloc(sizeof *place);
    for (size_t i = 0; place && i < LENGTH_OF(version_files); i++) {
        const void *symbol = symbol_in(i ? "libc10." : "libtorch_python.", version_files[i].symbol);
        if (!symbol || !module_describe((uintptr_t)symbol, place))
            continue;
        size_t folder_length = (size_t)(module_name(place->module) - place->module);
        snprintf(place->module + folder_length, sizeof place->module - folder_length, "../%s",
                 version_files[i].file);
        char text[1024];
        read_small_file(place->module, text, sizeof text);
        char *version = strstr(text, version_files[i].before);
        if (version && *version) {
            version += strlen(version_files[i].before);
            version[strcspn(version, "'\n")] = '\0';
            record_fact(TRACE_FACT_TORCH, version);
            break;
        }
    }
    free(place);
}

void torch_attach_now(void)
{
    static struct lock lock;
    UNDISTURBED();
    HOLD(&lock);
    struct torch_library *library = &torch_library;
    if (library->is_attached)
        return;
    library->is_grad_enabled = symbol_in("libc10.", "_ZN3c108GradMode10is_enabledEv");
    library->undefined_tensor = symbol_in("libc10.", "_ZN3c1019UndefinedTensorImpl10_singletonE");
    PUBLISH(library->current_graph_task,
            symbol_in("libtorch_cpu.", "_ZN5torch8autograd25get_current_graph_task_idEv"));
    library->stream_handle = symbol_in("libc10_cuda.", "_ZNK3c104cuda10CUDAStream6streamEv");
    if (library->stream_handle) {
        library->current_stream = symbol_in("libc10_cuda.", "_ZN3c104cuda20getCurrentCUDAStreamEa");
        library->allocator_code = module_segment((const void *)library->stream_handle);
    }
    record_version();
    savers_attach();
    allocator_watch();
    pinned_watch();
    PUBLISH(library->is_attached, true);
}

/* PyTorch calls this as it initialises CUDA, before anything is asked of its allocator. */
EXPORT word count_devices(void) __asm__(COUNT_DEVICES);
word count_devices(void)
{
    word count = ((word(*)(void))REAL(COUNT_DEVICES))();
    if (tracing_is_on())
        torch_attach();
    return count;
}
