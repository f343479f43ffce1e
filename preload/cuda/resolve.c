#include "preload/cuda/resolve.h"

#include <errno.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "preload/record.h"
#include "preload/symbols.h"

struct module {
    uintptr_t base, start, end;
    const char *file_name; /* "" for the program itself */
    const ElfW(Dyn) * dynamic;
    bool precedes_libc;
};

struct module_search {
    uintptr_t address;
    bool passed_libc;
    struct module found;
};

/* Never changed or freed once in a cache, so that readers need no lock. */
struct target {
    struct target *older;
    uintptr_t callers_start, callers_end;
    unsigned unload_count;
    void *function;
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *file_name_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int match_module(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct module_search *search = data;
    struct module module = {.base = info->dlpi_addr, .start = UINTPTR_MAX};
    module.file_name = file_name_of(info->dlpi_name ? info->dlpi_name : "");
    search->passed_libc |= starts_with(module.file_name, "libc.so");
    module.precedes_libc = !search->passed_libc;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &info->dlpi_phdr[i];
        uintptr_t start = module.base + header->p_vaddr;
        if (header->p_type == PT_DYNAMIC)
            module.dynamic = (const ElfW(Dyn) *)start;
        if (header->p_type == PT_LOAD && search->address - start < header->p_memsz) {
            module.start = start;
            module.end = start + header->p_memsz;
        }
    }
    if (module.start == UINTPTR_MAX)
        return 0;
    search->found = module;
    return 1;
}

/* Code that no module holds, such as a JIT's, gets a module of one byte with no name. */
static struct module module_holding(const void *address)
{
    struct module_search search = {.address = (uintptr_t)address};
    search.found.start = search.address;
    search.found.end = search.address + 1;
    search.found.file_name = "";
    dl_iterate_phdr(match_module, &search);
    return search.found;
}

bool is_in_module(const void *address, const char *prefix)
{
    return starts_with(module_holding(address).file_name, prefix);
}

bool is_own_code(const void *address)
{
    /* The linker defines both. */
    extern const char own_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
    extern const char own_end[] __asm__("__etext") __attribute__((visibility("hidden")));
    return (uintptr_t)address >= (uintptr_t)own_start && (uintptr_t)address < (uintptr_t)own_end;
}

static void *foreign_symbol_in(const char *file_name, const char *name)
{
    void *function = *file_name ? symbol_in(file_name, name) : NULL;
    return is_own_code(function) ? NULL : function;
}

static const ElfW(Dyn) * dynamic_entry(const struct module *module, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = module->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry;
    return NULL;
}

static const char *string_table(const struct module *module)
{
    const ElfW(Dyn) *entry = dynamic_entry(module, DT_STRTAB);
    if (!entry)
        return NULL;
    /* The loader relocates this entry in place, unless the section is read-only. */
    uintptr_t table = entry->d_un.d_ptr;
    return (const char *)(table < module->base ? module->base + table : table);
}

static void *linked_definition(const struct module *module, const char *name)
{
    void *function = foreign_symbol_in(module->file_name, name);
    const char *strings = string_table(module);
    if (!strings)
        return function;
    for (const ElfW(Dyn) *entry = module->dynamic; !function && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED)
            function = foreign_symbol_in(file_name_of(strings + entry->d_un.d_val), name);
    return function;
}

void *resolve_near(const void *address, const char *name)
{
    struct module module = module_holding(address);
    return linked_definition(&module, name);
}

/* Preloaded libraries come before libc, and win every binding. A runtime that the program was
 * linked with does too, but its symbols are versioned, and serve only callers of that version. */
static void *interposed_definition(const char *name)
{
    void *function = symbol_next(name);
    if (!function)
        return NULL;
    struct module module = module_holding(function);
    return module.precedes_libc && !dynamic_entry(&module, DT_VERDEF) ? function : NULL;
}

static struct target *current_targets(struct target_cache *cache, unsigned now)
{
    struct target *newest = __atomic_load_n(&cache->newest, __ATOMIC_ACQUIRE);
    return newest && newest->unload_count == now ? newest : NULL;
}

/* Of two threads that add at once, one loses its answer and will look it up again. */
static void remember(struct target_cache *cache, struct target answer)
{
    int saved_errno = errno;
    struct target *target = malloc(sizeof(*target));
    errno = saved_errno;
    if (!target)
        return;
    *target = answer;
    __atomic_store_n(&cache->newest, target, __ATOMIC_RELEASE);
}

void *resolve_for_caller(struct target_cache *cache, const char *name, const void *caller)
{
    unsigned now = unload_count();
    struct target *known = current_targets(cache, now);
    for (const struct target *target = known; target; target = target->older)
        if ((uintptr_t)caller >= target->callers_start && (uintptr_t)caller < target->callers_end)
            return target->function;

    struct module module = module_holding(caller);
    void *function = interposed_definition(name);
    if (!function)
        function = linked_definition(&module, name);
    if (!function)
        function = symbol_next(name);
    if (function)
        remember(cache, (struct target){known, module.start, module.end, now, function});
    return function;
}

void *resolve_in_driver(struct target_cache *cache, const char *name)
{
    unsigned now = unload_count();
    const struct target *known = current_targets(cache, now);
    if (known)
        return known->function;

    void *function = interposed_definition(name);
    if (!function)
        function = foreign_symbol_in("libcuda.so", name);
    /* What a loaded driver lacks it will go on lacking. */
    if (function || foreign_symbol_in("libcuda.so", "cuInit"))
        remember(cache, (struct target){.unload_count = now, .function = function});
    return function;
}

/* Unlike dlopen() and dlsym(), dlclose() does not care who calls it. */
EXPORT int dlclose(void *handle)
{
    static void *next;
    int (*real)(void *) = symbol_cached(&next, "dlclose");
    int result = real ? real(handle) : -1;
    count_unload();
    return result;
}
