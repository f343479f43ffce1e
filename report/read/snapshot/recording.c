#include "report/read/snapshot/recording.h"

#define LARGEST_ADDRESS (UINT64_C(1) << 62)

struct reader {
    struct recording *recording;
    const struct pickle *pickle;
    struct stack_reader stacks;
    uint64_t records_left;
    struct error *error;
};

/* Any other action, such as `snapshot`, says nothing of memory. */
static const struct {
    const char *name;
    enum action action;
    bool expandable;
} actions[] = {
    {"alloc", ACTION_ALLOC, false},
    {"free_requested", ACTION_FREE_REQUESTED, false},
    {"free_completed", ACTION_FREE_COMPLETED, false},
    {"free", ACTION_FREE_COMPLETED, false},
    {"segment_alloc", ACTION_SEGMENT_ADD, false},
    {"segment_free", ACTION_SEGMENT_REMOVE, false},
    {"segment_map", ACTION_SEGMENT_ADD, true},
    {"segment_unmap", ACTION_SEGMENT_REMOVE, true},
    {"oom", ACTION_OUT_OF_MEMORY, false},
};

static const struct value *field(const struct reader *reader, const struct value *record,
                                 const char *key)
{
    return pickle_field(reader->pickle, record, key);
}

static uint64_t integer_or(const struct reader *reader, const struct value *record, const char *key,
                           uint64_t fallback)
{
    const struct value *value = field(reader, record, key);
    return value->kind == VALUE_INTEGER ? value_integer(value) : fallback;
}

static bool check(struct reader *reader, uint64_t value, uint64_t limit, const char *what)
{
    return value <= limit ||
           fail(reader->error, "the snapshot is damaged: %s is missing or out of range", what);
}

static bool count_records(struct reader *reader, const struct value *list)
{
    if (value_length(list) > reader->records_left)
        return fail(reader->error, "the snapshot passes the limit of one record for each byte");
    reader->records_left -= value_length(list);
    return true;
}

static struct device_recording *device_at(struct reader *reader, uint64_t index)
{
    if (index >= SNAPSHOT_MAX_DEVICES) {
        fail(reader->error, "the snapshot passes the limit of %d devices", SNAPSHOT_MAX_DEVICES);
        return NULL;
    }
    struct device_recording *device = ARRAY_AT(&reader->recording->devices, index);
    const uint64_t defaults[2] = {0, 0};
    intern(&device->stream_ids, defaults, sizeof defaults[0]);
    intern(&device->pool_ids, defaults, sizeof defaults);
    return device;
}

static uint32_t read_stream(struct reader *reader, struct device_recording *device,
                            const struct value *record)
{
    uint64_t handle = integer_or(reader, record, "stream", 0);
    return intern(&device->stream_ids, &handle, sizeof handle).id;
}

static bool read_pool(struct reader *reader, struct device_recording *device,
                      const struct value *pair, uint16_t *pool)
{
    uint64_t key[2] = {value_integer(pickle_item(reader->pickle, pair, 0)),
                       value_integer(pickle_item(reader->pickle, pair, 1))};
    uint32_t id = intern(&device->pool_ids, key, sizeof key).id;
    *pool = (uint16_t)id;
    return id <= UINT16_MAX ||
           fail(reader->error, "the snapshot passes the limit of %d memory pools", UINT16_MAX);
}

static bool read_stack(struct reader *reader, const struct value *record,
                       struct recorded_stack *stack)
{
    return stack_reader_read(&reader->stacks, field(reader, record, "frames"), stack,
                             reader->error);
}

/* Before PyTorch 2.1 a block has no address, and its frames and requested size are in `history`. */
static bool read_block(struct reader *reader, struct device_recording *device,
                       const struct value *record, uint64_t *address)
{
    const struct value *state = field(reader, record, "state");
    const struct value *old = pickle_item(reader->pickle, field(reader, record, "history"), 0);
    struct final_block block = {.address = integer_or(reader, record, "address", *address),
                                .size = integer_or(reader, record, "size", UINT64_MAX),
                                .pending = !value_is(state, "active_allocated")};
    block.requested =
        integer_or(reader, record, "requested_size", integer_or(reader, old, "real_size", 0));
    if (!check(reader, block.address, LARGEST_ADDRESS, "a block's address") ||
        !check(reader, block.size, SNAPSHOT_MAX_BYTES, "a block's size"))
        return false;
    *address = block.address + block.size;
    if (value_is(state, "inactive"))
        return true;
    struct recorded_stack stack;
    if (!check(reader, block.requested, block.size, "a block's requested size") ||
        !read_stack(reader, old->kind == VALUE_DICT ? old : record, &stack))
        return false;
    block.stack = stack.stack;
    *ARRAY_PUSH(&device->blocks) = block;
    return true;
}

static bool read_segment(struct reader *reader, const struct value *record)
{
    struct device_recording *device = device_at(reader, integer_or(reader, record, "device", 0));
    uint64_t address = integer_or(reader, record, "address", UINT64_MAX);
    uint64_t size = integer_or(reader, record, "total_size", UINT64_MAX);
    const struct value *blocks = field(reader, record, "blocks");
    struct range segment = {.start = address,
                            .end = address + size,
                            .expandable = integer_or(reader, record, "is_expandable", 0)};
    struct recorded_stack stack;
    if (!device || !check(reader, address, LARGEST_ADDRESS, "a segment's address") ||
        !check(reader, size, SNAPSHOT_MAX_BYTES, "a segment's size") ||
        !read_pool(reader, device, field(reader, record, "segment_pool_id"), &segment.pool) ||
        !read_stack(reader, record, &stack) || !count_records(reader, blocks))
        return false;
    segment.stream = read_stream(reader, device, record);
    segment.tag = stack.stack;
    reader->recording->settings.expandable |= segment.expandable;
    if (!ranges_add(&device->segments, segment))
        return fail(reader->error, "the snapshot passes the limit of %zu segments", RANGES_MAX);
    for (size_t i = 0; i < value_length(blocks); i++)
        if (!read_block(reader, device, pickle_item(reader->pickle, blocks, i), &address))
            return false;
    return true;
}

static uint64_t read_time(struct reader *reader, const struct value *record)
{
    uint64_t time_us = integer_or(reader, record, "time_us", 0);
    if (time_us > UINT64_MAX / 1000)
        return 0;
    uint64_t *start_us = &reader->recording->start_us;
    if (time_us && (!*start_us || time_us < *start_us))
        *start_us = time_us;
    return time_us;
}

static bool read_entry(struct reader *reader, struct device_recording *device,
                       const struct value *record)
{
    const struct value *action = field(reader, record, "action");
    if (action->kind != VALUE_TEXT)
        return fail(reader->error, "the snapshot is damaged: an event has no action");
    size_t row = 0;
    while (row < COUNT_OF(actions) && !value_is(action, actions[row].name))
        row++;
    if (row == COUNT_OF(actions))
        return true;
    bool failed = actions[row].action == ACTION_OUT_OF_MEMORY;
    struct entry entry = {
        .address = integer_or(reader, record, failed ? "device_free" : "addr", ADDRESS_UNKNOWN),
        .size = integer_or(reader, record, "size", UINT64_MAX),
        .time_us = read_time(reader, record),
        .stream = read_stream(reader, device, record),
        .action = (uint8_t)actions[row].action,
        .expandable = actions[row].expandable,
    };
    /* A program may ask for any size at all, and fail. */
    if (!check(reader, entry.size, failed ? INT64_MAX : SNAPSHOT_MAX_BYTES, "an event's size") ||
        (!failed && !check(reader, entry.address, LARGEST_ADDRESS, "an event's address")) ||
        !read_pool(reader, device, field(reader, record, "pool_id"), &entry.pool) ||
        !read_stack(reader, record, &entry.stack))
        return false;
    reader->recording->settings.expandable |= entry.expandable;
    device->has_requests |= entry.action == ACTION_FREE_REQUESTED;
    device->has_completions |= entry.action == ACTION_FREE_COMPLETED;
    *ARRAY_PUSH(&device->history) = entry;
    return true;
}

static bool read_history(struct reader *reader, size_t index, const struct value *entries)
{
    if (!value_length(entries))
        return true;
    struct device_recording *device = device_at(reader, index);
    if (!device || !count_records(reader, entries))
        return false;
    for (size_t i = 0; i < entries->count; i++)
        if (!read_entry(reader, device, pickle_item(reader->pickle, entries, i)))
            return false;
    return true;
}

static void read_annotation(struct reader *reader, const struct value *record)
{
    uint64_t index = integer_or(reader, record, "device", 0);
    if (!value_is(field(reader, record, "stage"), "START") ||
        index >= reader->recording->devices.count)
        return;
    char name[512];
    value_copy(field(reader, record, "name"), name, sizeof name);
    *ARRAY_PUSH(&reader->recording->devices.items[index].marks) = (struct entry){
        .action = ACTION_MARK,
        .size = catalog_add_text(reader->stacks.catalog, name, sizeof name),
        .time_us = integer_or(reader, record, "time_us", 0),
    };
}

/* The text is only what was set last, and earlier calls leave expandable segments as they were. */
static void read_settings(struct reader *reader, const struct value *record)
{
    static const char *const names[] = {"PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"};
    struct settings *settings = &reader->recording->settings;
    if (record->kind != VALUE_DICT)
        return;
    reader->recording->has_settings = true;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char text[2048];
        struct error ignored;
        value_copy(field(reader, record, names[i]), text, sizeof text);
        if (!settings_parse(settings, text, &ignored))
            reader->recording->has_settings = false;
    }
    settings->expandable = integer_or(reader, record, "expandable_segments", settings->expandable);
}

static bool read_all(struct reader *reader)
{
    const struct pickle *pickle = reader->pickle;
    /* torch.cuda.memory_snapshot() gives the list of segments alone. */
    const struct value *first = pickle_item(pickle, pickle->root, 0);
    bool bare = field(reader, first, "total_size")->kind == VALUE_INTEGER;
    const struct value *segments = bare ? pickle->root : field(reader, pickle->root, "segments");
    const struct value *histories = field(reader, pickle->root, "device_traces");
    const struct value *annotations = field(reader, pickle->root, "external_annotations");
    first = pickle_item(pickle, segments, 0);
    if (segments->kind != VALUE_LIST ||
        (segments->count && field(reader, first, "blocks")->kind != VALUE_LIST))
        return fail(reader->error,
                    "is a pickle, but not a PyTorch memory snapshot (a model checkpoint, "
                    "perhaps); torch.cuda.memory._dump_snapshot() writes one");
    for (size_t i = 0; i < segments->count; i++)
        if (!read_segment(reader, pickle_item(pickle, segments, i)))
            return false;
    for (size_t i = 0; i < value_length(histories); i++)
        if (!read_history(reader, i, pickle_item(pickle, histories, i)))
            return false;
    for (size_t i = 0; i < value_length(annotations); i++)
        read_annotation(reader, pickle_item(pickle, annotations, i));
    read_settings(reader, field(reader, pickle->root, "allocator_settings"));
    return true;
}

bool recording_read(struct recording *recording, const struct pickle *pickle, uint64_t file_size,
                    struct catalog *catalog, struct error *error)
{
    *recording = (struct recording){.settings = settings_default()};
    struct reader reader = {.recording = recording,
                            .pickle = pickle,
                            .stacks = {.pickle = pickle, .catalog = catalog},
                            .records_left = file_size,
                            .error = error};
    bool read = read_all(&reader);
    recording->has_python_frames = reader.stacks.saw_python;
    recording->has_native_frames = reader.stacks.saw_native;
    stack_reader_deinit(&reader.stacks);
    return read;
}

void recording_deinit(struct recording *recording)
{
    ARRAY_FOREACH (device, &recording->devices) {
        ARRAY_FREE(&device->history);
        ARRAY_FREE(&device->marks);
        ranges_deinit(&device->segments);
        ARRAY_FREE(&device->blocks);
        intern_deinit(&device->stream_ids);
        intern_deinit(&device->pool_ids);
    }
    ARRAY_FREE(&recording->devices);
}
