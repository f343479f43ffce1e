#include "preload/base/secrets.h"

#include <stdlib.h>
#include <string.h>

#include "preload/base/secret_names.h"
#include "preload/base/shell.h"

#define MASK "REDACTED"
#define BLANKS " \t\r\n"
#define QUOTES "\"'"
#define NOTHING ((struct piece){0})

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

/* `--token` or `WANDB.API_KEY`, whose value may follow a blank. Also as in `wandb login KEY`. */
static bool is_option(struct piece name)
{
    return name.length > 1 && (*name.start == '-' || starts_with(name.start, "login") ||
                               starts_with(name.start, "Bearer") ||
                               strspn(name.start, ASCII_CAPITALS ASCII_DIGITS "_.") >= name.length);
}

static bool is_next_option(const char *text)
{
    return *text == '-' && (text[1] == '-' || strcspn(text, BLANKS) <= strlen("-lr"));
}

/* What is in quotes or brackets, or else up to one of `ends`. The quotes may be escaped ones. */
static struct piece value_at(const char *text, const char *ends)
{
    size_t escapes = strspn(text, "\\");
    char opening = text[escapes];
    if (!opening || !strchr(QUOTES "[", opening))
        return *text == '{' ? NOTHING : (struct piece){text, strcspn(text, ends)};
    const char *start = text + escapes + 1;
    const char *end = start;
    while (*end && end[0] != (opening == '[' ? ']' : opening) &&
           !(escapes && end[0] == '\\' && end[strspn(end, "\\")] == opening))
        end += *end == '\\' && opening == '"' && end[1] ? 2 : 1;
    return (struct piece){start, (size_t)(end - start)};
}

/* In a script, in JSON or in a URL's query: `name=value`, `"name": "value"`, `--name value`. */
static struct piece value_after(struct piece name)
{
    const char *end = name.start + name.length;
    const char *closed = end + strspn(end, "\\" QUOTES);
    const char *sign = closed + strspn(closed, BLANKS);
    const char *next = sign + (*sign != '\0');
    if (*sign == ':' || *sign == '=') {
        if (*sign == ':' || sign > end)
            next += strspn(next, BLANKS);
        if (starts_with(next, "Bearer ") || starts_with(next, "Basic "))
            next = strchr(next, ' ') + 1;
        return starts_with(sign, "://") ? NOTHING : value_at(next, BLANKS QUOTES ",;&}");
    }
    if (*sign == ',' && closed > end)
        sign = next + strspn(next, BLANKS);
    bool has_value = is_option(name) && sign > closed && !is_next_option(sign);
    return has_value ? value_at(sign, BLANKS QUOTES ";&|") : NOTHING;
}

/* `text` follows `://`. A password may hold a slash or an `@` that nobody escaped. */
static struct piece secret_in_authority(const char *text)
{
    size_t user = strcspn(text, BLANKS QUOTES ":/@");
    struct piece name = {text, user};
    if (text[user] != ':')
        return text[user] == '@' && looks_random(name) ? name : NOTHING;
    const char *password = text + user + 1;
    const char *at = password + strcspn(password, BLANKS "@");
    size_t digits = strspn(password, ASCII_DIGITS);
    if (*at != '@' || (digits && strchr("/,?" QUOTES, password[digits])))
        return NOTHING;
    at = memrchr(at, '@', strcspn(at, BLANKS QUOTES "/,"));
    const char *start = looks_random(name) || known_token_length(text) ? text : password;
    return (struct piece){start, (size_t)(at - start)};
}

static struct piece first_secret(const char *text)
{
    for (const char *at = text; *at; at++) {
        struct piece found = NOTHING;
        if (starts_with(at, "://")) {
            found = secret_in_authority(at + strlen("://"));
        } else if (starts_with(at, "-----BEGIN ") && strstr(at, "PRIVATE KEY")) {
            found = (struct piece){at, strlen(at)};
        } else if (at == text || !strchr(NAME_LETTERS, at[-1])) {
            struct piece name = {at, strspn(at, NAME_LETTERS)};
            found = (struct piece){at, known_token_length(at)};
            if (!found.length && name.length && is_secret(name, value_after(name)))
                found = value_after(name);
        }
        if (found.length)
            return found;
    }
    return NOTHING;
}

/* As an argument by itself, a value goes on to the word's end whatever it holds. */
static struct piece whole_value(const char *previous, const char *word)
{
    struct piece option = {previous, strlen(previous)};
    struct piece value = {word, strlen(word)};
    if (!previous[strspn(previous, NAME_LETTERS)] && is_option(option) && !is_next_option(word) &&
        is_secret(option, value))
        return value;
    bool is_script = previous[0] == '-' && previous[1] != '-' && previous[option.length - 1] == 'c';
    const char *start = word + strspn(word, "+"); /* Hydra's */
    struct piece name = {start, strspn(start, NAME_LETTERS)};
    if (is_script || start[name.length] != '=')
        return NOTHING;
    value = (struct piece){start + name.length + 1, strlen(start + name.length + 1)};
    return is_secret(name, value) ? value : NOTHING;
}

static void mask_word(const char *previous, const char *word, char *masked)
{
    struct piece secret = whole_value(previous, word);
    while (secret.length || (secret = first_secret(word)).length) {
        masked = stpcpy(mempcpy(masked, word, (size_t)(secret.start - word)), MASK);
        word = secret.start + secret.length;
        secret = NOTHING;
    }
    memcpy(masked, word, strlen(word) + 1);
}

void secrets_mask(const char *command, char *masked, size_t size)
{
    /* Two words, and one in which each letter may have become a mask. */
    size_t room = strlen(command) + 1;
    char *previous = calloc(2 + strlen(MASK), room);
    masked[0] = '\0';
    if (!previous)
        return;
    char *word = previous + room;
    char *masked_word = word + room;
    while (*command) {
        command = take_shell_word(command, word);
        mask_word(previous, word, masked_word);
        if (*masked)
            strncat(masked, " ", size - strlen(masked) - 1);
        append_shell_word(masked, size, masked_word);
        memcpy(previous, word, strlen(word) + 1);
    }
    free(previous);
}
