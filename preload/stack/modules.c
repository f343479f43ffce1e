#include "preload/stack/modules.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload/base/aside.h"
#include "preload/base/lock.h"
#include "preload/stack/symbol_index.h"

struct found {
    uintptr_t address;
    struct address_range segment;
    struct dl_phdr_info module;
};

struct lookup {
    const char *path;
    const struct dl_phdr_info *module;
    struct native_place *place;
};

struct indexed_file {
    struct stat identity;
    struct symbol_index *index; /* NULL where the file has no symbols */
    struct indexed_file *next;
};

static struct lock lock;
static struct indexed_file *indexed_files;

static int find_module(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct found *found = data;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &module->dlpi_phdr[i];
        struct address_range segment = {module->dlpi_addr + header->p_vaddr, header->p_memsz};
        if (header->p_type == PT_LOAD && range_has(segment, found->address)) {
            found->segment = segment;
            found->module = *module;
            return 1;
        }
    }
    return 0;
}

struct address_range module_segment(const void *address)
{
    UNDISTURBED();
    struct found found = {.address = (uintptr_t)address};
    dl_iterate_phdr(find_module, &found);
    return found.segment;
}

/* A package may be upgraded under a running job. The notes hold the build's id. */
static bool is_file_of(int descriptor, const struct dl_phdr_info *module)
{
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &module->dlpi_phdr[i];
        char stored[256];
        size_t size = header->p_filesz < sizeof stored ? header->p_filesz : sizeof stored;
        if (header->p_type == PT_NOTE &&
            (pread(descriptor, stored, size, (off_t)header->p_offset) != (ssize_t)size ||
             memcmp(stored, (const void *)(module->dlpi_addr + header->p_vaddr), size) != 0))
            return false;
    }
    return true;
}

static const struct symbol_index *index_of(int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status))
        return NULL;
    HOLD(&lock);
    struct indexed_file *file = indexed_files;
    while (file &&
           (file->identity.st_ino != status.st_ino || file->identity.st_dev != status.st_dev ||
            file->identity.st_mtime != status.st_mtime))
        file = file->next;
    if (!file && (file = malloc(sizeof *file))) {
        *file = (struct indexed_file){status, symbol_index_create(descriptor), indexed_files};
        indexed_files = file;
    }
    return file ? file->index : NULL;
}

static void find_symbol(void *data)
{
    const struct lookup *lookup = data;
    struct native_place *place = lookup->place;
    int descriptor = open(lookup->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    const struct symbol_index *index =
        is_file_of(descriptor, lookup->module) ? index_of(descriptor) : NULL;
    if (index)
        symbol_index_find(index, descriptor, place->offset, place->symbol, sizeof place->symbol);
    close(descriptor);
}

bool module_describe(uintptr_t address, struct native_place *place)
{
    UNDISTURBED();
    struct found found = {.address = address};
    place->symbol[0] = place->module[0] = '\0';
    if (!dl_iterate_phdr(find_module, &found))
        return false;
    place->offset = address - found.module.dlpi_addr;
    const char *path = found.module.dlpi_name;
    if (*path) {
        snprintf(place->module, sizeof place->module, "%s", path);
    } else {
        path = "/proc/self/exe";
        ssize_t length = readlink(path, place->module, sizeof place->module - 1);
        place->module[length > 0 ? length : 0] = '\0';
    }

    aside(find_symbol, &(struct lookup){path, &found.module, place});
    return true;
}

const char *module_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
