#include "preload/jax/hidden_symbols.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload/base/aside.h"
#include "preload/stack/modules.h"

struct file {
    const char *path;
    const char *bytes; /* NULL unless it is mapped */
    size_t size;
};

static void map_file(void *data)
{
    struct file *file = data;
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    struct stat status;
    if (!fstat(descriptor, &status)) {
        file->size = (size_t)status.st_size;
        void *bytes = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        file->bytes = bytes == MAP_FAILED ? NULL : bytes;
    }
    close(descriptor);
}

/* NULL unless the file has all of it. */
static const void *part(const struct file *file, uint64_t offset, uint64_t size)
{
    return offset <= file->size && size <= file->size - offset ? file->bytes + offset : NULL;
}

static bool is_read_only(const Elf64_Ehdr *loaded, const Elf64_Sym *symbol)
{
    const Elf64_Phdr *headers = (const void *)((const char *)loaded + loaded->e_phoff);
    for (const Elf64_Phdr *header = headers; header < headers + loaded->e_phnum; header++)
        if (header->p_type == PT_GNU_RELRO && symbol->st_value >= header->p_vaddr)
            return symbol->st_value + symbol->st_size <=
                   ((header->p_vaddr + header->p_memsz) & -(uint64_t)getpagesize());
    return false;
}

static void take(struct hidden_symbol *wanted, char *base, const Elf64_Sym *symbol)
{
    char *address = base + symbol->st_value;
    if (!range_has(module_segment(address), (uintptr_t)address + symbol->st_size - 1))
        return;
    wanted->address = address;
    wanted->size = symbol->st_size;
    wanted->is_read_only = is_read_only((const Elf64_Ehdr *)base, symbol);
}

static void search(const struct file *file, char *base, struct hidden_symbol *wanted, size_t count)
{
    const Elf64_Ehdr *head = part(file, 0, sizeof *head);
    const Elf64_Shdr *sections =
        head ? part(file, head->e_shoff, head->e_shnum * sizeof *sections) : NULL;
    for (size_t i = 0; sections && i < head->e_shnum; i++) {
        if (sections[i].sh_type != SHT_SYMTAB || sections[i].sh_link >= head->e_shnum)
            continue;
        const Elf64_Shdr *strings = &sections[sections[i].sh_link];
        const Elf64_Sym *symbols = part(file, sections[i].sh_offset, sections[i].sh_size);
        const char *names = part(file, strings->sh_offset, strings->sh_size);
        if (!symbols || !names || !strings->sh_size || names[strings->sh_size - 1])
            continue;
        for (const Elf64_Sym *symbol = symbols;
             symbol < symbols + sections[i].sh_size / sizeof *symbols; symbol++)
            for (size_t k = 0; k < count && symbol->st_size && symbol->st_name < strings->sh_size;
                 k++)
                if (!strcmp(names + symbol->st_name, wanted[k].name))
                    take(&wanted[k], base, symbol);
    }
}

void hidden_symbols_find(const void *module, struct hidden_symbol *symbols, size_t count)
{
    Dl_info loaded;
    if (!dladdr(module, &loaded))
        return;
    struct file file = {.path = loaded.dli_fname};
    aside(map_file, &file);
    if (!file.bytes)
        return;
    search(&file, loaded.dli_fbase, symbols, count);
    munmap((void *)file.bytes, file.size);
}
