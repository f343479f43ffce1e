#include "report/view/json/fleet.h"

#include <errno.h>
#include <string.h>

#include "report/view/doubts.h"
#include "report/view/json/sharing.h"

#define DUMP_FLAGS (JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_ENCODE_ANY)

/* An entry's text in the spool. It ends with a zero byte. */
struct spooled {
    off_t offset;
    uint64_t bytes; /* at stake, for a finding */
};

static json_t *json_process(const struct report *report)
{
    const struct run_info *run = &report->source->run;
    json_t *root = json_report(report);
    static const char *const lists[] = {"devices", "findings"};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        json_t *entries = json_object_get(root, lists[list]);
        for (size_t i = 0; i < json_array_size(entries); i++) {
            json_t *entry = json_array_get(entries, i);
            json_object_set_new(entry, "rank", json_known(run->rank, run->rank >= 0));
            json_object_set_new(entry, "trace", json_text(run->path));
        }
    }
    return root;
}

static json_t *json_who(const struct member *member)
{
    if (!member)
        return json_null();
    return json_pack("{so si so so so}", "rank", json_known(member->rank, member->rank >= 0),
                     "device", member->device, "trace", json_text(member->path), "host",
                     json_text(member->host), "pid", json_known(member->pid, member->pid > 0));
}

static json_t *json_member(const struct member *member)
{
    json_t *object = json_who(member);
    SET("ending", json_string(ending_name(member->ending)));
    SET("steps", json_count(member->steps));
    SET("peak_allocated", json_count(member->allocated));
    SET("peak_reserved", json_count(member->reserved));
    return object;
}

static json_t *json_ranks(const rank_ranges *ranges)
{
    /* A damaged header can claim a world of any size. */
    const size_t most = (size_t)1 << 20;
    json_t *array = json_array();
    ARRAY_FOREACH (range, ranges)
        for (json_int_t rank = range->first; rank <= range->last && json_array_size(array) < most;
             rank++)
            json_array_append_new(array, json_integer(rank));
    return array;
}

static json_t *json_first_failure(const struct fleet *fleet)
{
    if (!fleet->first_failure)
        return json_null();
    json_t *object = json_member(fleet->first_failure);
    SET("step", json_count(fleet->first_failure->last_step));
    SET("certain", json_boolean(!fleet->first_failure_is_likely));
    return object;
}

static json_t *json_imbalance(const struct imbalance *imbalance)
{
    if (!imbalance->most)
        return json_null();
    return json_pack("{so so so so ss?}", "most", json_member(imbalance->most), "least",
                     json_member(imbalance->least), "median", json_count(imbalance->median),
                     "bytes", json_count(imbalance->most->allocated - imbalance->least->allocated),
                     "bucket", imbalance->bucket_bytes ? bucket_name(imbalance->bucket) : NULL);
}

static json_t *json_shared_gpus(const struct fleet *fleet)
{
    json_t *array = json_array();
    ARRAY_FOREACH (gpu, &fleet->shared_gpus) {
        json_t *processes = JSON_LIST(member, &gpu->members, json_who(*member));
        json_t *object =
            json_pack("{so so so}", "uuid", json_text(gpu->members.items[0]->uuid), "peak_reserved",
                      json_count(gpu->reserved), "processes", processes);
        if (fleet->sharing && fleet->sharing->gpu == gpu)
            json_add_sharing(object, fleet->sharing);
        json_array_append_new(array, object);
    }
    return array;
}

static json_t *json_texts(const char *const *texts, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_text(texts[i]));
    return array;
}

static json_t *json_job(const struct fleet *fleet)
{
    return json_pack("{so so so so so so so so so so}", "processes", json_count(fleet->processes),
                     "world_size", json_known(fleet->world_size, fleet->world_size > 0), "worst",
                     json_who(fleet->worst), "first_failure", json_first_failure(fleet),
                     "imbalance", json_imbalance(&fleet->imbalance), "missing_ranks",
                     json_ranks(&fleet->missing_ranks), "repeated_ranks",
                     json_ranks(&fleet->repeated_ranks), "shared_gpus", json_shared_gpus(fleet),
                     "unreadable", json_texts(fleet->unreadable.items, fleet->unreadable.count),
                     "gave_up", json_texts(fleet->gave_up.items, fleet->gave_up.count));
}

json_t *json_worst_report(const struct fleet *fleet)
{
    json_t *root = json_process(fleet->worst_report);
    json_object_set_new(root, "complete", json_boolean(!fleet->incomplete));
    json_object_set_new(root, "cut", json_boolean(fleet->cut));
    json_object_set_new(root, "simulated", json_boolean(fleet->simulated));
    json_object_set_new(root, "doubts", json_doubts(&fleet->doubts));
    json_object_set_new(root, "gave_up", json_boolean(fleet->gave_up.count));
    json_object_set_new(root, "running", json_boolean(fleet->running));
    if (fleet->leftovers.count)
        json_object_set_new(root, "leftovers",
                            json_texts(fleet->leftovers.items, fleet->leftovers.count));
    if (fleet_is_many(fleet))
        json_object_set_new(root, "job", json_job(fleet));
    return root;
}

static struct spooled spool_entry(FILE *file, const json_t *entry)
{
    struct spooled spooled = {ftello(file),
                              (uint64_t)json_integer_value(json_object_get(entry, "bytes"))};
    json_dumpf(entry, file, DUMP_FLAGS);
    fputc('\0', file);
    return spooled;
}

bool json_spool_add(struct json_spool *spool, const struct report *report, struct error *error)
{
    if (!spool->file && !(spool->file = tmpfile()))
        return fail(error, "cannot make a temporary file: %s", strerror(errno));
    json_t *root = json_process(report);
    size_t i = 0;
    json_t *entry = NULL;
    json_array_foreach (json_object_get(root, "devices"), i, entry) {
        json_object_set(entry, "complete", json_object_get(root, "complete"));
        *ARRAY_PUSH(&spool->devices) = spool_entry(spool->file, entry);
    }
    json_array_foreach (json_object_get(root, "findings"), i, entry) {
        *ARRAY_PUSH(&spool->findings) = spool_entry(spool->file, entry);
    }
    json_decref(root);
    return (!fflush(spool->file) && !ferror(spool->file)) ||
           fail(error, "cannot write a temporary file: %s", strerror(errno));
}

static void print_indented(FILE *out, const char *text, int indent)
{
    for (const char *end = NULL; (end = strchr(text, '\n')); text = end + 1)
        fprintf(out, "%.*s\n%*s", (int)(end - text), text, indent, "");
    fputs(text, out);
}

static bool print_entries(FILE *file, const struct spooled *entries, size_t count, FILE *out)
{
    AUTO_FREE char *text = NULL;
    size_t capacity = 0;
    fputc('[', out);
    for (size_t i = 0; i < count; i++) {
        if (fseeko(file, entries[i].offset, SEEK_SET) || getdelim(&text, &capacity, '\0', file) < 0)
            return false;
        fputs(i ? ",\n    " : "\n    ", out);
        print_indented(out, text, 4);
    }
    fputs(count ? "\n  ]" : "]", out);
    return true;
}

COMPARATOR(by_bytes, struct spooled, COMPARE(b->bytes, a->bytes) ?: COMPARE(a->offset, b->offset))

bool json_spool_print(struct json_spool *spool, const struct fleet *fleet, FILE *out,
                      struct error *error)
{
    ARRAY_SORT(&spool->findings, by_bytes);
    json_t *root = json_worst_report(fleet);
    const char *separator = "{";
    const char *key = NULL;
    json_t *value = NULL;
    bool printed = true;
    json_object_foreach (root, key, value) {
        fprintf(out, "%s\n  \"%s\": ", separator, key);
        separator = ",";
        if (!strcmp(key, "devices")) {
            printed &= print_entries(spool->file, spool->devices.items, spool->devices.count, out);
        } else if (!strcmp(key, "findings")) {
            printed &=
                print_entries(spool->file, spool->findings.items, spool->findings.count, out);
        } else {
            AUTO_FREE char *text = json_dumps(value, DUMP_FLAGS);
            print_indented(out, text ?: "null", 2);
        }
    }
    fputs("\n}\n", out);
    json_decref(root);
    return printed || fail(error, "cannot read a temporary file back: %s", strerror(errno));
}

void json_spool_deinit(struct json_spool *spool)
{
    if (spool->file)
        fclose(spool->file);
    ARRAY_FREE(&spool->devices);
    ARRAY_FREE(&spool->findings);
}
