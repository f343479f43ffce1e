#include "preload/output/events.h"

#include <stdlib.h>

#include "preload/base/hash.h"
#include "preload/base/status.h"
#include "preload/output/epoch.h"
#include "preload/output/file.h"
#include "preload/output/key_frame.h"

/* A change of thread, and an allocation with its site and address. */
#define EVENT_MAX_SIZE (RECORD_MAX_SIZE(2) + 5 * VARINT_MAX_SIZE)
/* The cap holds at least this many epochs of each device: the first, those kept, and the latest. */
#define EPOCHS_IN_FILE 16
/* A live view reads from the last epoch's start, so epochs stay this short, unless their key frames
 * would then take more than one part in so many. */
#define EPOCH_BYTES (4 << 20)
#define EPOCH_KEY_FRAMES 32
/* Key frames repeat the details of live blocks, so those must stay well within an epoch's share, or
 * within this where the cap is large. The last of that room is for blocks that take one part in so
 * many of the peak. */
#define MOST_DETAILS (8 << 20)
#define LARGE_BLOCK_PARTS 64

static unsigned writer_count;

bool events_init(struct event_writer *writer, int device)
{
    *writer = (struct event_writer){.previous_site = NO_SITE, .table_limit = SPARE_TABLE_ENTRIES};
    __atomic_fetch_add(&writer_count, 1, __ATOMIC_RELAXED);
    if (!sink_init(&writer->sink, TRACE_STREAM_OF_DEVICE(device)))
        return false;
    epoch_hold(writer->sink.epoch);
    return true;
}

static COLD void keep_epoch(struct event_writer *writer, unsigned reason)
{
    if (writer->sink.epoch)
        epoch_hold(writer->sink.epoch);
    epoch_release(writer->kept[reason]);
    writer->kept[reason] = writer->sink.epoch;
}

static inline void note_peak(struct event_writer *writer, enum trace_layer layer)
{
    struct layer_totals *totals = &writer->layers[layer];
    if (UNLIKELY(totals->bytes + totals->excess > totals->peak)) {
        totals->peak = totals->bytes + totals->excess;
        if (writer->kept[layer] != writer->sink.epoch)
            keep_epoch(writer, layer);
    }
}

/* Each device's share of the cap, for its start and for any one epoch. */
static uint32_t share_of_cap(void)
{
    return file_chunk_limit() / EPOCHS_IN_FILE / ACQUIRE(writer_count);
}

static bool is_epoch_over(const struct event_writer *writer, uint64_t chunks)
{
    uint64_t key_frame = writer->key_frame_chunks;
    return (chunks >= share_of_cap() && chunks > 2 * key_frame) ||
           (chunks * file_chunk_size() >= EPOCH_BYTES && chunks > EPOCH_KEY_FRAMES * key_frame);
}

static COLD void move_on(struct event_writer *writer)
{
    if (is_epoch_over(writer, writer->sink.chunks_in_epoch)) {
        bool is_start_of_run = writer->sink.sequence < share_of_cap();
        sink_start_epoch(&writer->sink);
        if (is_start_of_run && writer->sink.epoch)
            epoch_hold(writer->sink.epoch);
        writer->is_key_frame_due = true;
    }
    if (writer->is_key_frame_due)
        key_frame_write(writer);
    sink_reserve(&writer->sink, 2 * EVENT_MAX_SIZE);
}

/* A key frame may come here, so this must precede any look at places and sites. */
static inline void begin_event(struct event_writer *writer)
{
    if (UNLIKELY(!sink_has_room(&writer->sink, 2 * EVENT_MAX_SIZE) || writer->is_key_frame_due))
        move_on(writer);
}

/* The same for a failure and the records that explain it. They stay in one epoch, unless a program
 * does nothing else for long. */
static void begin_aside(struct event_writer *writer)
{
    if (is_epoch_over(writer, (writer->sink.chunks_in_epoch - 1) / 2))
        move_on(writer);
}

static inline uint8_t *put_thread(struct event_writer *writer, uint8_t *at,
                                  const struct moment *moment)
{
    if (LIKELY(moment->thread == writer->last.thread && moment->flags == writer->last.flags))
        return at;
    writer->last.thread = moment->thread;
    writer->last.flags = moment->flags;
    return put_record(at, TRACE_THREAD, FIELDS(moment->thread, moment->flags));
}

static inline uint64_t advance_clock(struct event_writer *writer, const struct moment *moment)
{
    if (UNLIKELY(moment->microseconds < writer->last.microseconds))
        return 0;
    uint64_t elapsed = moment->microseconds - writer->last.microseconds;
    writer->last.microseconds = moment->microseconds;
    return elapsed;
}

static void write_record(struct event_writer *writer, const struct moment *moment,
                         enum trace_record type, const uint64_t *fields, size_t count)
{
    uint8_t *at = sink_reserve(&writer->sink, EVENT_MAX_SIZE + RECORD_MAX_SIZE(count));
    uint64_t elapsed = advance_clock(writer, moment);
    at = put_thread(writer, at, moment);
    if (elapsed)
        at = put_record(at, TRACE_TIME, FIELDS(elapsed));
    sink_commit(&writer->sink, put_record(at, type, fields, count));
}

void events_record(struct event_writer *writer, const struct moment *moment, enum trace_record type,
                   const uint64_t *fields, size_t count)
{
    begin_aside(writer);
    write_record(writer, moment, type, fields, count);
}

static bool is_cached_segment(const struct event_writer *writer, const struct site *site)
{
    return site->layer == TRACE_LAYER_TORCH_SEGMENT &&
           events_have_seen(writer, TRACE_LAYER_TORCH_TENSOR);
}

/* Returns whether the site may have them. A failure's are never repeated, so it always may. */
static bool admit_details(struct event_writer *writer, const struct known_site *known,
                          bool is_failure)
{
    uint64_t room = (uint64_t)(share_of_cap() ?: 1) * file_chunk_size() / 2;
    room = room < MOST_DETAILS ? room : MOST_DETAILS;
    /* Only a key frame finds out which details are still live, and it costs this much besides. */
    uint64_t slack = 4 * (uint64_t)writer->places.count;
    int64_t peak = writer->layers[known->site.layer].peak;
    bool is_large = !is_cached_segment(writer, &known->site) &&
                    (int64_t)known->site.bytes >= peak / LARGE_BLOCK_PARTS;
    if (!is_failure && writer->kept_details > (is_large ? room + slack : room / 2))
        return false;
    /* Long records make it rare for an event to meet a chunk's end, where epochs end. */
    writer->new_details += known->details->size;
    writer->is_key_frame_due |= writer->new_details > room / 4 + slack ||
                                is_epoch_over(writer, writer->sink.chunks_in_epoch - 1);
    return true;
}

static COLD uint32_t add_site(struct event_writer *writer, const struct site *site,
                              const struct shape_key *shape, uint64_t hash, bool is_failure)
{
    if (!events_have_seen(writer, site->layer)) {
        writer->layers_seen |= 1U << site->layer;
        define_record(TRACE_LAYER_SEEN,
                      FIELDS(writer->sink.stream - TRACE_STREAM_OF_DEVICE(0), site->layer));
    }
    struct known_site known = {
        .site = *site, .hash = hash, .requested = shape->requested, .shape = define_shape(shape)};
    known.site.stack = stack_in_file(site->stack);
    known.details = define_details(site->stack, known.shape ? NULL : shape);
    if (known.details && !admit_details(writer, &known, is_failure)) {
        free(known.details);
        known.details = NULL;
        definitions_note_loss();
    }
    return site_add(writer, &known);
}

static inline uint64_t site_hash(const struct site *site, const struct shape_key *shape)
{
    uint64_t small = (uint64_t)site->stack << 32 | (uint64_t)site->pool << 16 |
                     (uint64_t)site->layer << 8 | (uint64_t)site->memory << 2 | site->grad;
    uint64_t form = hash_pair(shape->requested, (uint64_t)shape->number << 32 |
                                                    (uint32_t)shape->rank << 8 | shape->dtype);
    for (int i = 0; i < shape->rank; i++)
        form = (form ^ (uint64_t)shape->dims[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return hash_key(hash_pair(hash_pair(small, site->bytes) ^ (uintptr_t)site->stream,
                              form ^ (uintptr_t)site->context ^ (uint64_t)site->module << 32));
}

static inline uint32_t site_number(struct event_writer *writer, const struct site *site,
                                   const struct shape_key *shape, struct site_hint *hint)
{
    uint64_t hash = site_hash(site, shape);
    if (LIKELY(hint && hint->hash == hash && hint->key_frame_count == writer->key_frame_count))
        return hint->number;
    const struct map_entry *entry = map_find(&writer->site_numbers, hash);
    uint32_t number = LIKELY(entry) ? entry->value : add_site(writer, site, shape, hash, false);
    if (hint)
        *hint = (struct site_hint){hash, number, writer->key_frame_count};
    return number;
}

static COLD struct map_entry *add_place(struct event_writer *writer, uint64_t key)
{
    uint32_t number = writer->places.count;
    if (number == writer->serial_capacity) {
        uint32_t capacity = 2 * number + 64;
        uint64_t *serials = reallocarray(writer->serials, capacity, sizeof *serials);
        if (serials) {
            writer->serials = serials;
            writer->serial_capacity = capacity;
        }
    }
    struct map_entry *place =
        number < writer->serial_capacity ? map_add(&writer->places, key, number) : NULL;
    if (!place)
        tracing_fail_for_memory();
    writer->is_key_frame_due |= number >= writer->table_limit;
    return place;
}

static inline void write_free(struct event_writer *writer, const struct moment *moment,
                              struct map_entry *place)
{
    const struct site *site = &writer->sites[place_site(place)].site;
    writer->layers[site->layer].bytes -= (int64_t)site->bytes;
    place->extra = place_site(place) << PLACE_STATE_BITS |
                   (moment->flags & TRACE_DEFERS ? PLACE_DEFERRED : PLACE_EMPTY);
    uint8_t *at = put_thread(writer, sink_reserve(&writer->sink, EVENT_MAX_SIZE), moment);
    at = put_varint(at, (uint64_t)place->value << TRACE_FORM_BITS | TRACE_FORM_FREE);
    sink_commit(&writer->sink, put_varint(at, advance_clock(writer, moment)));
}

/* Also for an address that is handed out again, after a free or completion that no hook saw. */
static COLD void vacate(struct event_writer *writer, const struct moment *moment,
                        struct map_entry *place)
{
    if (place_state(place) == PLACE_LIVE)
        write_free(writer, moment, place);
    else
        write_record(writer, moment, TRACE_COMPLETED, FIELDS(place->value));
    place->extra = PLACE_EMPTY;
}

static inline uint8_t *put_place_and_site(struct event_writer *writer, uint8_t *at, uint32_t place,
                                          uint32_t site)
{
    uint64_t head = (uint64_t)place << TRACE_FORM_BITS;
    uint32_t previous = writer->previous_site;
    writer->previous_site = site;
    __builtin_prefetch(&writer->successors[site]);
    __builtin_prefetch(&writer->sites[site]);
    if (LIKELY(previous != NO_SITE)) {
        if (LIKELY(writer->successors[previous] == site))
            return put_varint(at, head | TRACE_FORM_ALLOC_AS_BEFORE);
        writer->successors[previous] = site;
    }
    return put_varint(put_varint(at, head | TRACE_FORM_ALLOC), site);
}

void events_alloc(struct event_writer *writer, const struct moment *moment, uint64_t address,
                  const struct site *site, const struct shape_key *shape, struct site_hint *hint)
{
    begin_event(writer);
    uint64_t key = place_key(space_of(site->layer), address);
    struct map_entry *place = map_find(&writer->places, key);
    uint32_t number = site_number(writer, site, shape, hint);
    bool is_new = !place;
    if (UNLIKELY(number == NO_SITE || (is_new && !(place = add_place(writer, key)))))
        return;
    if (UNLIKELY(place_state(place) != PLACE_EMPTY))
        vacate(writer, moment, place);
    place->extra = number << PLACE_STATE_BITS | PLACE_LIVE;
    writer->serials[place->value] = writer->allocations++;
    writer->layers[site->layer].allocations++;
    writer->layers[site->layer].bytes += (int64_t)site->bytes;

    uint8_t *at = put_thread(writer, sink_reserve(&writer->sink, EVENT_MAX_SIZE), moment);
    at = put_place_and_site(writer, at, place->value, number);
    if (UNLIKELY(is_new)) {
        uint64_t fields[2];
        size_t count = address_fields(writer, place_address(place), fields);
        for (size_t i = 0; i < count; i++)
            at = put_varint(at, fields[i]);
    }
    sink_commit(&writer->sink, put_varint(at, advance_clock(writer, moment)));
    note_peak(writer, site->layer);
}

bool events_free(struct event_writer *writer, const struct moment *moment, enum address_space space,
                 uint64_t address, uint32_t stack)
{
    begin_event(writer);
    struct map_entry *place = map_find(&writer->places, place_key(space, address));
    if (UNLIKELY(!place || place_state(place) != PLACE_LIVE))
        return false;
    if (UNLIKELY(stack))
        sink_record(&writer->sink, TRACE_FREED_AT, FIELDS(stack_in_file(stack)));
    write_free(writer, moment, place);
    return true;
}

void events_completed(struct event_writer *writer, const struct moment *moment, uint64_t address)
{
    begin_event(writer);
    struct map_entry *place = map_find(&writer->places, place_key(SPACE_TORCH, address));
    if (place && place_state(place) == PLACE_DEFERRED)
        vacate(writer, moment, place);
}

void events_failed(struct event_writer *writer, const struct moment *moment,
                   const struct site *site, const struct shape_key *shape)
{
    begin_aside(writer);
    /* A site apart from that of the same request's blocks, which may have lost its details. */
    uint64_t hash = hash_key(hash_pair(site_hash(site, shape), TRACE_FAILED));
    const struct map_entry *entry = map_find(&writer->site_numbers, hash);
    uint32_t number = entry ? entry->value : add_site(writer, site, shape, hash, true);
    if (number == NO_SITE)
        return;
    write_record(writer, moment, TRACE_FAILED, FIELDS(number));
    /* A caching allocator that is refused a segment has not failed yet. */
    if (!is_cached_segment(writer, site))
        keep_epoch(writer, KEEP_FAILURE);
}

void events_free_context(struct event_writer *writer, const struct moment *moment,
                         const void *context)
{
    MAP_FOREACH (place, &writer->places)
        if (place_state(place) == PLACE_LIVE &&
            writer->sites[place_site(place)].site.context == context)
            write_free(writer, moment, place);
}

void events_settings(struct event_writer *writer, const struct moment *moment, uint32_t text)
{
    begin_event(writer);
    writer->settings = text;
    write_record(writer, moment, TRACE_SETTINGS, FIELDS(text));
}

void events_mark(struct event_writer *writer, const struct moment *moment, uint32_t stack,
                 uint32_t text)
{
    begin_event(writer);
    write_record(writer, moment, TRACE_MARK, FIELDS(stack_in_file(stack), text));
}

void events_graph(struct event_writer *writer, const struct moment *moment, uint32_t stack,
                  uint32_t graph, enum trace_graph_action action)
{
    begin_event(writer);
    write_record(writer, moment, TRACE_GRAPH, FIELDS(stack_in_file(stack), graph, action));
}

void events_call(struct event_writer *writer, const struct moment *moment, enum trace_layer layer,
                 uint32_t stack, uint32_t name, unsigned flags)
{
    begin_event(writer);
    write_record(writer, moment, TRACE_CALL, FIELDS(layer, stack_in_file(stack), name, flags));
}

bool events_argument(struct event_writer *writer, uint64_t address, uint32_t position,
                     uint32_t name, bool is_donated)
{
    begin_event(writer);
    const struct map_entry *place = map_find(&writer->places, place_key(SPACE_XLA, address));
    if (!place || place_state(place) != PLACE_LIVE)
        return false;
    sink_record(&writer->sink, TRACE_ARGUMENT, FIELDS(place->value, position, name, is_donated));
    return true;
}

bool events_role(struct event_writer *writer, uint64_t address, unsigned roles)
{
    begin_event(writer);
    const struct map_entry *place = map_find(&writer->places, place_key(SPACE_TORCH, address));
    if (!place || place_state(place) != PLACE_LIVE)
        return false;
    uint64_t *serial = &writer->serials[place->value];
    uint64_t new_roles = roles & TRACE_ROLE_ALL & ~(*serial >> SERIAL_BITS);
    *serial |= new_roles << SERIAL_BITS;
    if (new_roles)
        sink_record(&writer->sink, TRACE_ROLE, FIELDS(place->value, new_roles));
    return new_roles;
}

void events_cast(struct event_writer *writer, uint64_t source)
{
    const struct map_entry *place = map_find(&writer->places, place_key(SPACE_TORCH, source));
    if (place && place_state(place) == PLACE_LIVE)
        sink_record(&writer->sink, TRACE_CAST, FIELDS(place->value));
}

const struct known_site *events_find(const struct event_writer *writer, enum address_space space,
                                     uint64_t address)
{
    const struct map_entry *place = map_find(&writer->places, place_key(space, address));
    return place && place_state(place) == PLACE_LIVE ? &writer->sites[place_site(place)] : NULL;
}

COLD void events_write_totals(struct event_writer *writer, int64_t allocated, int64_t reserved)
{
    struct layer_totals *tensors = &writer->layers[TRACE_LAYER_TORCH_TENSOR];
    struct layer_totals *segments = &writer->layers[TRACE_LAYER_TORCH_SEGMENT];
    tensors->excess = allocated - tensors->bytes;
    segments->excess = reserved - segments->bytes;
    sink_record(&writer->sink, TRACE_TOTALS,
                FIELDS(trace_zigzag(tensors->excess), trace_zigzag(segments->excess)));
    note_peak(writer, TRACE_LAYER_TORCH_TENSOR);
    note_peak(writer, TRACE_LAYER_TORCH_SEGMENT);
}
