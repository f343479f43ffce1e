#include "preload/facts.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/base/lock.h"
#include "preload/base/secrets.h"
#include "preload/base/shell.h"
#include "preload/output/definitions.h"
#include "preload/output/identity.h"
#include "preload/output/sink.h"
#include "preload/python/python.h"
#include "preload/record.h"

#define MAX_NOTES 64
/* More than a trace keeps, so that the cut does not part a secret from what gives it away. */
#define COMMAND_BYTES (4 * (size_t)TRACE_MAX_TEXT)

static struct lock lock;
static bool is_writing;
static char *facts[TRACE_FACT_COUNT];
static char *notes[MAX_NOTES];
static struct described_device {
    char name[256], uuid[64];
    struct device_description description;
} * devices[TRACE_MAX_DEVICES];

static void write_fact(enum trace_fact fact)
{
    if (is_writing && facts[fact]) {
        uint32_t text = define_text(facts[fact]);
        define_record(TRACE_FACT, FIELDS(fact, text));
    }
}

static void write_note(size_t index)
{
    if (is_writing && notes[index]) {
        uint32_t text = define_text(notes[index]);
        define_record(TRACE_NOTE, FIELDS(text));
    }
}

static void write_device(int index)
{
    const struct described_device *device = devices[index];
    if (is_writing && device) {
        uint32_t name = define_text(device->name);
        uint32_t uuid = define_text(device->uuid);
        define_record(TRACE_DEVICE,
                      FIELDS(index, name, uuid, device->description.total_bytes,
                             device->description.compute_major, device->description.compute_minor,
                             device->description.is_system_memory));
    }
}

void record_fact(enum trace_fact fact, const char *text)
{
    UNDISTURBED();
    HOLD(&lock);
    if (!text || (facts[fact] && !strcmp(facts[fact], text)))
        return;
    free(facts[fact]);
    facts[fact] = strdup(text);
    write_fact(fact);
}

void record_note(const char *text)
{
    UNDISTURBED();
    HOLD(&lock);
    size_t index = 0;
    while (index < MAX_NOTES && notes[index] && strcmp(notes[index], text) != 0)
        index++;
    if (index < MAX_NOTES && !notes[index]) {
        notes[index] = strdup(text);
        write_note(index);
    }
}

void record_device(int index, const struct device_description *description)
{
    UNDISTURBED();
    HOLD(&lock);
    if (index < 0 || index >= TRACE_MAX_DEVICES ||
        (!devices[index] && !(devices[index] = malloc(sizeof *devices[index]))))
        return;
    struct described_device *device = devices[index];
    device->description = *description;
    snprintf(device->name, sizeof device->name, "%s", description->name ?: "");
    snprintf(device->uuid, sizeof device->uuid, "%s", description->uuid ?: "");
    write_device(index);
}

static void record_command(void)
{
    char *words = calloc(2, COMMAND_BYTES);
    if (!words)
        return;
    char *command = words + COMMAND_BYTES;
    size_t length = read_small_file("/proc/self/cmdline", words, COMMAND_BYTES);
    /* A process that gives itself a title pads it with zeros. */
    size_t titled = strnlen(words, length), padding = titled;
    while (padding < length && !words[padding])
        padding++;
    length = padding == length ? titled : length;
    for (const char *word = words; word < words + length; word += strlen(word) + 1) {
        if (word > words)
            strncat(command, " ", COMMAND_BYTES - strlen(command) - 1);
        append_shell_word(command, COMMAND_BYTES, word);
    }
    char masked[TRACE_MAX_TEXT];
    secrets_mask(command, masked, sizeof masked);
    record_fact(TRACE_FACT_COMMAND, masked);
    free(words);
}

static void record_process(void)
{
    char text[PATH_MAX] = "";
    if (!gethostname(text, sizeof text - 1))
        record_fact(TRACE_FACT_HOST, text);
    record_fact(TRACE_FACT_DIRECTORY, getcwd(text, sizeof text));
    if (python_attach() == PYTHON_UNSUPPORTED) {
        snprintf(text, sizeof text,
                 "Stacks have native frames only: this Python (%s) is free-threaded, or a version "
                 "or build whose frames vramtrace cannot read.",
                 python_version());
        record_note(text);
    }
    record_fact(TRACE_FACT_PYTHON, python_version());
}

void facts_start_writing(void)
{
    record_command();
    record_process();
    UNDISTURBED();
    HOLD(&lock);
    is_writing = true;
    for (int fact = 0; fact < TRACE_FACT_COUNT; fact++)
        write_fact(fact);
    for (size_t note = 0; note < MAX_NOTES; note++)
        write_note(note);
    for (int device = 0; device < TRACE_MAX_DEVICES; device++)
        write_device(device);
}

void facts_stop_writing(void)
{
    is_writing = false;
}
