#include "preload/base/secret_names.h"

#include <stdio.h>
#include <string.h>

#include "preload/base/compiler.h"

#define PART_SIZE 32
#define RANDOM_LENGTH 16
#define LONGEST_COUNT 7

/* Lists of words, each between spaces. The last part of a name decides, with the one before it. */
#define PASSWORDS " password passwords passwd passphrase secret secrets credential credentials "
#define ACCESS " apikey apikeys accesskey secretkey authorization auth bearer cookie "
#define AMBIGUOUS " key keys pass pwd pw pat sig signature tokens login "
#define OWNERS                                                                                     \
    " api access secret private license auth master encryption signing subscription client app "   \
    "account admin user db database redis mysql smtp proxy wandb openai anthropic hf aws azure "   \
    "comet github amz "
/* Before `token`: one of a model's vocabulary, or a count. */
#define VOCABULARY                                                                                 \
    " eos bos eot eod eoc sos pad padding unk sep cls mask start end stop max min per num n new "  \
    "special image img video audio placeholder initializer instance class first next last prefix " \
    "suffix middle blank think delimiter trigger modifier "
#define SWITCHES " true false yes no none null on off auto "

/* A prefix that also starts ordinary names needs a random run after it. */
static const struct {
    char prefix[12];
    bool is_distinct;
} known_tokens[] = {
    {"hf_", false},      {"sk-", false},   {"sk_live_", true},    {"r8_", false},
    {"gsk_", false},     {"xai-", false},  {"npm_", false},       {"pypi-", false},
    {"dapi", false},     {"AKIA", false},  {"ASIA", false},       {"eyJ", false},
    {"sk-ant-", true},   {"ghp_", true},   {"gho_", true},        {"ghu_", true},
    {"ghs_", true},      {"ghr_", true},   {"glpat-", true},      {"xoxb-", true},
    {"xoxp-", true},     {"xapp-", true},  {"github_pat_", true}, {"AIza", true},
    {"ya29.", true},     {"nvapi-", true}, {"sk-proj-", true},    {"wandb_v1_", true},
    {"api_org_", false},
};

static bool is_among(char letter, const char *letters)
{
    return letter && strchr(letters, letter);
}

static bool is_listed(struct piece word, const char *list)
{
    char spaced[PART_SIZE + 3];
    if (!word.length || word.length > PART_SIZE)
        return false;
    snprintf(spaced, sizeof spaced, " %.*s ", (int)word.length, word.start);
    for (char *letter = spaced; *letter; letter++)
        if (is_among(*letter, ASCII_CAPITALS))
            *letter += 'a' - 'A';
    return strstr(list, spaced) != NULL;
}

/* As in PGPASSWORD. */
static bool ends_with(struct piece word, const char *listed)
{
    size_t length = strlen(listed) - 2;
    return word.length >= length &&
           is_listed((struct piece){word.start + word.length - length, length}, listed);
}

/* Shortens the name by its last run of letters, or the last hump of camelCase, and returns that. */
static struct piece take_last_part(struct piece *name)
{
    const char *text = name->start;
    size_t end = name->length;
    while (end && !is_among(text[end - 1], ASCII_SMALL ASCII_CAPITALS))
        end--;
    size_t start = end;
    while (start && is_among(text[start - 1], ASCII_SMALL))
        start--;
    if (start < end)
        start -= start && is_among(text[start - 1], ASCII_CAPITALS);
    else
        while (start && is_among(text[start - 1], ASCII_CAPITALS))
            start--;
    name->length = start;
    return (struct piece){text + start, end - start};
}

static size_t count_of(struct piece value, const char *letters)
{
    size_t count = 0;
    for (size_t i = 0; i < value.length; i++)
        count += is_among(value.start[i], letters);
    return count;
}

static size_t longest_run(struct piece value)
{
    size_t longest = 0;
    for (size_t i = 0, run = 0; i < value.length; i++) {
        run = is_among(value.start[i], ASCII_ALPHANUMERIC) ? run + 1 : 0;
        longest = run > longest ? run : longest;
    }
    return longest;
}

bool looks_random(struct piece value)
{
    size_t digits = count_of(value, ASCII_DIGITS);
    bool is_uuid = value.length == 36 && count_of(value, ASCII_DIGITS "abcdef") == 32;
    return is_uuid || (longest_run(value) >= RANDOM_LENGTH && digits && digits < value.length &&
                       *value.start != '/');
}

static bool is_count_or_marker(struct piece value)
{
    return (value.length <= LONGEST_COUNT && count_of(value, ASCII_DIGITS "-") == value.length) ||
           (*value.start == '<' && value.start[value.length - 1] == '>');
}

bool is_secret(struct piece name, struct piece value)
{
    if (!value.length || is_listed(value, SWITCHES))
        return false;
    struct piece last = take_last_part(&name);
    if (is_listed(last, " value str string "))
        last = take_last_part(&name);
    struct piece before = take_last_part(&name);
    if (is_listed(before, " no "))
        return false;
    if (is_listed(last, PASSWORDS) || ends_with(last, " password ") || ends_with(last, " secret "))
        return true;
    if (is_listed(last, AMBIGUOUS))
        return looks_random(value) || (is_listed(before, OWNERS) && !is_count_or_marker(value));
    if (is_count_or_marker(value))
        return false;
    if (ends_with(last, " token "))
        return looks_random(value) || !is_listed(before, VOCABULARY);
    return is_listed(last, ACCESS);
}

size_t known_token_length(const char *text)
{
    for (size_t i = 0; i < LENGTH_OF(known_tokens); i++) {
        size_t length = strlen(known_tokens[i].prefix);
        if (strncmp(text, known_tokens[i].prefix, length) != 0)
            continue;
        struct piece rest = {text + length, strspn(text + length, NAME_LETTERS)};
        if (known_tokens[i].is_distinct ? rest.length >= RANDOM_LENGTH / 2
                                        : longest_run(rest) >= RANDOM_LENGTH)
            return length + rest.length;
    }
    return 0;
}
