#include "preload/base/peek.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* A line lies within one page. */
#define LINE_SIZE 1024
#define LINES 256

static uintptr_t starts[LINES];
static char lines[LINES][LINE_SIZE];
static pid_t process;

static const char *line_at(uintptr_t start)
{
    size_t index = start / LINE_SIZE % LINES;
    if (start && starts[index] != start) {
        struct iovec local = {lines[index], LINE_SIZE}, remote = {(void *)start, LINE_SIZE};
        starts[index] =
            process_vm_readv(process, &local, 1, &remote, 1, 0) == LINE_SIZE ? start : 0;
    }
    return start && starts[index] ? lines[index] : NULL;
}

bool peek(uintptr_t address, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t offset = (address + done) % LINE_SIZE;
        size_t count = size - done < LINE_SIZE - offset ? size - done : LINE_SIZE - offset;
        const char *line = line_at(address + done - offset);
        if (!line) {
            memset(out, 0, size);
            return false;
        }
        memcpy((char *)out + done, line + offset, count);
        done += count;
    }
    return true;
}

uintptr_t peek_word(uintptr_t address)
{
    uintptr_t word = 0;
    peek(address, &word, sizeof word);
    return word;
}

bool peek_afresh(void)
{
    memset(starts, 0, sizeof starts);
    process = getpid();
    pid_t copy = 0;
    return peek((uintptr_t)&process, &copy, sizeof copy);
}
