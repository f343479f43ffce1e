#include "preload/torch/settings.h"
#include "preload/base/locale.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload/torch/abi.h"

#define PARSE "_ZN3c1016CachingAllocator26AcceleratorAllocatorConfig9parseArgsERK" STRING
/* Before 2.10. */
#define CUDA_PARSE "_ZN3c104cuda20CUDACachingAllocator19CUDAAllocatorConfig9parseArgsE"
#define PARSE_LETTERS CUDA_PARSE "PKc"
#define PARSE_OPTIONAL CUDA_PARSE "RKSt8optionalI" STRING "E"
#define OPTIONAL_STRING_IS_SET 32

#define TEXT_SIZE 1024
#define FRACTION "per_process_memory_fraction"

/* A new text resets these to their defaults, and leaves the settings that it does not name. */
#define ALWAYS_RESET "max_split_size_mb:,roundup_power2_divisions:,garbage_collection_threshold:"

unsigned settings_version = 1;

static struct lock lock;
static bool has_parsed;
static char current[TEXT_SIZE];
static double fractions[TRACE_MAX_DEVICES]; /* negative for 0, and 0 where not set */

/* Up to the comma that ends the first setting. A list in brackets has commas of its own. */
static size_t setting_length(const char *text)
{
    size_t length = 0;
    for (bool is_in_list = false; text[length] && (is_in_list || text[length] != ','); length++)
        is_in_list = text[length] == '[' || (is_in_list && text[length] != ']');
    return length;
}

static const char *next_setting(const char *text)
{
    text += setting_length(text);
    return *text ? text + 1 : text;
}

static bool names_same_key(const char *text, const char *setting)
{
    for (; *text; text = next_setting(text))
        if (!strncmp(text, setting, strcspn(setting, ":") + 1))
            return true;
    return false;
}

static void append_setting(char *text, const char *setting)
{
    size_t length = strlen(text);
    if (setting_length(setting) && length + setting_length(setting) + 1 < TEXT_SIZE)
        snprintf(text + length, TEXT_SIZE - length, "%s%.*s", length ? "," : "",
                 (int)setting_length(setting), setting);
}

/* `merged` gets the settings of `old` that neither `new` nor `dropped` names, then those of `new`.
 */
static void merge(char *merged, const char *old, const char *new, const char *dropped)
{
    merged[0] = '\0';
    for (; *old; old = next_setting(old))
        if (!names_same_key(new, old) && !names_same_key(dropped, old))
            append_setting(merged, old);
    for (; *new; new = next_setting(new))
        append_setting(merged, new);
}

static void apply(const char *text)
{
    UNDISTURBED();
    char packed[TEXT_SIZE] = "";
    for (size_t length = 0; text && *text && length + 1 < sizeof packed; text++)
        if (!isspace((unsigned char)*text))
            packed[length++] = *text;
    HOLD(&lock);
    char old[TEXT_SIZE];
    memcpy(old, current, sizeof old);
    merge(current, old, packed, ALWAYS_RESET);
    PUBLISH(has_parsed, true);
    __atomic_fetch_add(&settings_version, 1, __ATOMIC_RELEASE);
}

void settings_set_fraction(int device, double fraction)
{
    UNDISTURBED();
    HOLD(&lock);
    if (device >= 0 && device < TRACE_MAX_DEVICES)
        fractions[device] = fraction > 0 ? fraction : -1;
    __atomic_fetch_add(&settings_version, 1, __ATOMIC_RELEASE);
}

static void format_fraction(char *text, size_t size, double fraction)
{
    PLAIN_LOCALE();
    char *number = stpcpy(text, FRACTION ":");
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(number, size - (size_t)(number - text), "%.*g", digits, fraction);
        if (strtod(number, NULL) == fraction)
            break;
    }
}

COLD void settings_write(struct device *device, const struct moment *moment)
{
    UNDISTURBED();
    /* Older versions always parse something, and the present one only a variable that is set. */
    if (!ACQUIRE(has_parsed) && !symbol_next(PARSE))
        apply(getenv("PYTORCH_CUDA_ALLOC_CONF") ?: getenv("PYTORCH_ALLOC_CONF"));
    HOLD(&lock);
    char fraction[64] = "";
    if (fractions[device->index] != 0)
        format_fraction(fraction, sizeof fraction,
                        fractions[device->index] > 0 ? fractions[device->index] : 0);
    char text[TEXT_SIZE];
    merge(text, current, fraction, "");
    uint32_t number = define_text(text);
    if (!torch_devices[device->index].settings_version || number != device->events.settings)
        events_settings(&device->events, moment, number);
    torch_devices[device->index].settings_version = settings_version;
}

/* Each records after the real call, which throws for a text that it refuses. */
EXPORT void parse_hook(word config, const void *string) __asm__(PARSE);
void parse_hook(word config, const void *string)
{
    ((__typeof__(&parse_hook))REAL(PARSE))(config, string);
    apply(STRING_LETTERS(string));
}

EXPORT void parse_letters_hook(word config, const char *text) __asm__(PARSE_LETTERS);
void parse_letters_hook(word config, const char *text)
{
    ((__typeof__(&parse_letters_hook))REAL(PARSE_LETTERS))(config, text);
    apply(text);
}

EXPORT void parse_optional_hook(word config, const char *optional) __asm__(PARSE_OPTIONAL);
void parse_optional_hook(word config, const char *optional)
{
    ((__typeof__(&parse_optional_hook))REAL(PARSE_OPTIONAL))(config, optional);
    apply(optional[OPTIONAL_STRING_IS_SET] ? STRING_LETTERS(optional) : NULL);
}
