#include "report/view/text/screen.h"

#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "report/base/memory.h"
#include "report/base/size.h"
#include "report/base/utf8.h"

#define ELLIPSIS "..."
#define ELLIPSIS_WIDTH 3

static const char *const style_codes[STYLE_BUCKET + BUCKET_COUNT] = {
    [STYLE_BOLD] = "1",
    [STYLE_DIM] = "2",
    [STYLE_BAD] = "1;31",
    [STYLE_WARNING] = "1;33",
    [STYLE_GOOD] = "1;32",
    [STYLE_CODE] = "36",
    [STYLE_BUCKET + BUCKET_PARAMETER] = "38;5;32",
    [STYLE_BUCKET + BUCKET_GRADIENT] = "38;5;166",
    [STYLE_BUCKET + BUCKET_OPTIMIZER] = "38;5;36",
    [STYLE_BUCKET + BUCKET_ACTIVATION] = "38;5;214",
    [STYLE_BUCKET + BUCKET_WEIGHT_CAST] = "38;5;74",
    [STYLE_BUCKET + BUCKET_INPUT] = "38;5;142",
    [STYLE_BUCKET + BUCKET_OUTPUT] = "38;5;175",
    [STYLE_BUCKET + BUCKET_TEMPORARY] = "38;5;99",
    [STYLE_BUCKET + BUCKET_COMMUNICATION] = "38;5;130",
    [STYLE_BUCKET + BUCKET_WORKSPACE] = "38;5;66",
    [STYLE_BUCKET + BUCKET_OTHER] = "38;5;244",
};

struct screen screen_on(FILE *out)
{
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return (struct screen){
        .out = out,
        .colour = isatty(fileno(out)) && !(no_colour && *no_colour) &&
                  !(terminal && !strcmp(terminal, "dumb")),
        .width = SCREEN_COLUMNS,
    };
}

/* One character of input, as it will be shown. */
struct glyph {
    char text[12];
    size_t input_length;
    int width;
};

/* Columns, or -1 for what must not reach a terminal. The user's locale has no say. */
static int character_width(uint32_t character)
{
    static locale_t unicode;
    if (character < 0xa0)
        return character >= ' ' && character < 0x7f ? 1 : -1;
    bool turns_text = (character >= 0x202a && character <= 0x202e) ||
                      (character >= 0x2066 && character <= 0x2069);
    if (turns_text)
        return -1;
    if (!unicode && !(unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
        return 1;
    locale_t before = uselocale(unicode);
    int width = wcwidth((wchar_t)character);
    uselocale(before);
    return width;
}

static struct glyph glyph_at(const char *text)
{
    struct glyph glyph = {0};
    uint32_t character = 0;
    size_t length = utf8_decode(text, &character);
    glyph.input_length = length ?: 1;
    glyph.width = length ? character_width(character) : -1;
    if (glyph.width >= 0)
        memcpy(glyph.text, text, length);
    else
        glyph.width =
            snprintf(glyph.text, sizeof glyph.text, length > 1 ? "\\u%04x" : "\\x%02x", character);
    return glyph;
}

static int width_between(const char *text, const char *end)
{
    int width = 0;
    while (text < end) {
        struct glyph glyph = glyph_at(text);
        width += glyph.width;
        text += glyph.input_length;
    }
    return width;
}

int screen_width_of(const char *text)
{
    return width_between(text, text + strlen(text));
}

/* Writes the glyphs that end at or before column `limit`. */
static void emit(struct screen *screen, int style, const char *text, const char *end, int limit)
{
    bool styled = screen->colour && style != STYLE_PLAIN && text < end;
    if (styled)
        fprintf(screen->out, "\033[%sm", style_codes[style]);
    while (text < end) {
        struct glyph glyph = glyph_at(text);
        if (screen->column + glyph.width > limit)
            break;
        fputs(glyph.text, screen->out);
        screen->column += glyph.width;
        text += glyph.input_length;
    }
    if (styled)
        fputs("\033[0m", screen->out);
}

static void emit_all(struct screen *screen, int style, const char *text, int limit)
{
    emit(screen, style, text, text + strlen(text), limit);
}

__attribute__((format(printf, 3, 0))) static void put(struct screen *screen, int style,
                                                      const char *format, va_list arguments)
{
    AUTO_FREE char *text = xvasprintf(format, arguments);
    bool fits = screen->column + screen_width_of(text) <= screen->width;
    emit_all(screen, style, text, screen->width - (fits ? 0 : ELLIPSIS_WIDTH));
    if (!fits)
        emit_all(screen, style, ELLIPSIS, screen->width);
}

void screen_put(struct screen *screen, int style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    put(screen, style, format, arguments);
    va_end(arguments);
}

void screen_line(struct screen *screen, int style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    put(screen, style, format, arguments);
    va_end(arguments);
    screen_newline(screen);
}

void screen_heading(struct screen *screen, const char *format, ...)
{
    screen_newline(screen);
    va_list arguments;
    va_start(arguments, format);
    put(screen, STYLE_BOLD, format, arguments);
    va_end(arguments);
}

void screen_newline(struct screen *screen)
{
    fputc('\n', screen->out);
    screen->column = 0;
}

void screen_pad(struct screen *screen, int column)
{
    for (; screen->column < column && screen->column < screen->width; screen->column++)
        fputc(' ', screen->out);
}

void screen_cell(struct screen *screen, int style, int width, const char *text)
{
    int end = screen->column + width;
    int excess = screen_width_of(text) - width;
    if (excess > 0) {
        screen_put(screen, style, ELLIPSIS);
        for (excess += ELLIPSIS_WIDTH; excess > 0 && *text;) {
            struct glyph glyph = glyph_at(text);
            excess -= glyph.width;
            text += glyph.input_length;
        }
    }
    screen_put(screen, style, "%s", text);
    screen_pad(screen, end);
}

void screen_wrap(struct screen *screen, int style, int indent, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);
    const char *line = text;
    do {
        /* As many words as fit, and on a fresh line at least one. */
        const char *end = screen->column > indent ? line : strchrnul(line, ' ');
        while (*end) {
            const char *further = strchrnul(end + 1, ' ');
            if (screen->column + width_between(line, further) > screen->width)
                break;
            end = further;
        }
        emit(screen, style, line, end, INT32_MAX);
        screen_newline(screen);
        line = end + strspn(end, " ");
        if (*line)
            screen_pad(screen, indent);
    } while (*line);
}

void screen_bar(struct screen *screen, int style, int width, uint64_t part, uint64_t whole)
{
    char bar[SCREEN_COLUMNS + 1] = {0};
    double length = whole ? round((double)width * (double)part / (double)whole) : 0;
    memset(bar, '#', (size_t)fmin(fmin(length, width), SCREEN_COLUMNS));
    screen_put(screen, style, "%s", bar);
}

struct unit unit_for(uint64_t largest)
{
    if (largest >= 10 * GIB)
        return (struct unit){"GiB", GIB, 2};
    return (struct unit){"MiB", MIB, largest >= 10 * MIB ? 1 : 3};
}

void screen_amount(struct screen *screen, int style, int width, struct unit unit, uint64_t bytes)
{
    screen_put(screen, style, "%*.*f", width, unit.decimals, (double)bytes / unit.bytes);
}

void screen_difference(struct screen *screen, int width, struct unit unit, uint64_t left,
                       uint64_t right)
{
    if (left == right)
        screen_put(screen, STYLE_PLAIN, "%*d", width, 0);
    else
        screen_put(screen, STYLE_PLAIN, "%+*.*f", width, unit.decimals,
                   ((double)left - (double)right) / unit.bytes);
}
