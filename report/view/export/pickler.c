#include "report/view/export/pickler.h"

#include <string.h>

#include "report/base/memory.h"
#include "report/base/utf8.h"

/* The names are those of Python's pickletools. */
#define PROTO_4 "\x80\x04"
#define STOP '.'
#define BININT1 'K'
#define BININT 'J'
#define LONG1 0x8a
#define NEWTRUE 0x88
#define NEWFALSE 0x89
#define BINUNICODE 'X'
#define EMPTY_DICT_MARK "}("
#define SETITEMS 'u'
#define EMPTY_LIST_MARK "]("
#define APPENDS 'e'
#define MEMOIZE 0x94
#define BINGET 'h'
#define LONG_BINGET 'j'

static void put_opcode(struct pickler *pickler, int opcode, uint64_t operand, int operand_size)
{
    fputc_unlocked(opcode, pickler->out);
    for (int i = 0; i < operand_size; i++, operand >>= 8)
        fputc_unlocked((int)(operand & 0xff), pickler->out);
}

struct pickler pickler_begin(FILE *out)
{
    fputs(PROTO_4, out);
    return (struct pickler){.out = out};
}

void pickler_end(struct pickler *pickler)
{
    fputc(STOP, pickler->out);
    intern_deinit(&pickler->memo);
}

void pickle_number(struct pickler *pickler, uint64_t number)
{
    if (number <= UINT8_MAX) {
        put_opcode(pickler, BININT1, number, 1);
    } else if (number <= INT32_MAX) {
        put_opcode(pickler, BININT, number, 4);
    } else {
        /* Its length comes first, and leaves room for a sign bit of 0. */
        int size = (64 - __builtin_clzll(number)) / 8 + 1;
        fputc_unlocked(LONG1, pickler->out);
        put_opcode(pickler, size, number, size);
    }
}

void pickle_bool(struct pickler *pickler, bool truth)
{
    fputc_unlocked(truth ? NEWTRUE : NEWFALSE, pickler->out);
}

static bool recall(struct pickler *pickler, const void *key, size_t size)
{
    uint32_t id = 0;
    if (!intern_find(&pickler->memo, key, size, &id))
        return false;
    put_opcode(pickler, id <= UINT8_MAX ? BINGET : LONG_BINGET, id, id <= UINT8_MAX ? 1 : 4);
    return true;
}

/* The reader numbers its memo in the order of these, as the table does. */
static void remember(struct pickler *pickler, const void *key, size_t size)
{
    intern(&pickler->memo, key, size);
    fputc_unlocked(MEMOIZE, pickler->out);
}

void pickle_text(struct pickler *pickler, const char *text)
{
    if (recall(pickler, text, strlen(text)))
        return;
    AUTO_FREE char *repaired = utf8_printable(text);
    put_opcode(pickler, BINUNICODE, strlen(repaired), 4);
    fputs_unlocked(repaired, pickler->out);
    remember(pickler, text, strlen(text));
}

void pickle_open_dictionary(struct pickler *pickler)
{
    fputs_unlocked(EMPTY_DICT_MARK, pickler->out);
}

void pickle_close_dictionary(struct pickler *pickler)
{
    fputc_unlocked(SETITEMS, pickler->out);
}

void pickle_open_list(struct pickler *pickler)
{
    fputs_unlocked(EMPTY_LIST_MARK, pickler->out);
}

void pickle_close_list(struct pickler *pickler)
{
    fputc_unlocked(APPENDS, pickler->out);
}

/* These keys hold zero bytes, which no text does. */
bool pickle_recall(struct pickler *pickler, uint8_t kind, uint32_t number)
{
    const uint32_t key[] = {kind, number};
    return recall(pickler, key, sizeof key);
}

void pickle_remember(struct pickler *pickler, uint8_t kind, uint32_t number)
{
    const uint32_t key[] = {kind, number};
    remember(pickler, key, sizeof key);
}
