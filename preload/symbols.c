#include "preload/symbols.h"

#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "preload/base/lock.h"

#define VERSION_HIDDEN 0x8000

struct tables {
    const ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *gnu_hash, *old_hash;
    const uint16_t *versions;
};

struct search {
    const char *name;
    const char *prefix; /* NULL to search the modules after this one */
    bool is_past_this_module;
    void *found;
};

static const ElfW(Dyn) * dynamic_section(const struct dl_phdr_info *module)
{
    for (int i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_DYNAMIC)
            return (const ElfW(Dyn) *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);
    return NULL;
}

static struct tables read_tables(const ElfW(Dyn) * entry, uintptr_t base)
{
    struct tables tables = {0};
    for (; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader has relocated these, unless the section is read-only as the vDSO's is. */
        uintptr_t value = entry->d_un.d_ptr;
        const void *pointer = (const void *)(value < base ? value + base : value);
        if (entry->d_tag == DT_SYMTAB)
            tables.symbols = pointer;
        else if (entry->d_tag == DT_STRTAB)
            tables.names = pointer;
        else if (entry->d_tag == DT_GNU_HASH)
            tables.gnu_hash = pointer;
        else if (entry->d_tag == DT_HASH)
            tables.old_hash = pointer;
        else if (entry->d_tag == DT_VERSYM)
            tables.versions = pointer;
    }
    return tables;
}

static bool defines(const struct tables *tables, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbol = &tables->symbols[index];
    int type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && type != STT_TLS && type != STT_GNU_IFUNC &&
           !(tables->versions && tables->versions[index] & VERSION_HIDDEN) &&
           !strcmp(tables->names + symbol->st_name, name);
}

/* Both return the symbol's index, or 0. */
static uint32_t find_by_gnu_hash(const struct tables *tables, const char *name)
{
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    uint32_t bucket_count = tables->gnu_hash[0];
    uint32_t first_hashed = tables->gnu_hash[1];
    const uint32_t *buckets = tables->gnu_hash + 4 + 2 * (size_t)tables->gnu_hash[2];
    uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
    for (; index && index >= first_hashed; index++) {
        uint32_t stored = buckets[bucket_count + index - first_hashed];
        if ((stored | 1) == (hash | 1) && defines(tables, index, name))
            return index;
        if (stored & 1)
            break;
    }
    return 0;
}

static uint32_t find_by_scan(const struct tables *tables, const char *name)
{
    for (uint32_t index = 1; index < tables->old_hash[1]; index++)
        if (defines(tables, index, name))
            return index;
    return 0;
}

static bool is_searched(struct search *search, const struct dl_phdr_info *module)
{
    if (dynamic_section(module) == _DYNAMIC) {
        search->is_past_this_module = true;
        return false;
    }
    if (!search->prefix)
        return search->is_past_this_module;
    const char *slash = strrchr(module->dlpi_name, '/');
    return !strncmp(slash ? slash + 1 : module->dlpi_name, search->prefix, strlen(search->prefix));
}

static int search_module(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    if (!is_searched(search, module))
        return 0;
    struct tables tables = read_tables(dynamic_section(module), module->dlpi_addr);
    if (!tables.symbols || !tables.names)
        return 0;
    uint32_t index = tables.gnu_hash   ? find_by_gnu_hash(&tables, search->name)
                     : tables.old_hash ? find_by_scan(&tables, search->name)
                                       : 0;
    if (index)
        search->found = (void *)(module->dlpi_addr + tables.symbols[index].st_value);
    return index != 0;
}

void *symbol_in(const char *prefix, const char *name)
{
    UNDISTURBED();
    struct search search = {.name = name, .prefix = prefix};
    dl_iterate_phdr(search_module, &search);
    return search.found;
}

void *symbol_next(const char *name)
{
    return symbol_in(NULL, name);
}

static unsigned unloads;

unsigned unload_count(void)
{
    return ACQUIRE(unloads);
}

void count_unload(void)
{
    __atomic_add_fetch(&unloads, 1, __ATOMIC_RELEASE);
}
