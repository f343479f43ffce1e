/* The records of the definitions stream that make up inventories. */
#pragma once

#include "report/read/trace/trace.h"

/* All zeros but `source` is the start. */
struct inventory_reader {
    struct source *source;
    struct inventory open; /* joins the source's once it is whole */
    uint64_t records_left;
    number_list modules;    /* by the file's number of an object from 0: its index, or NOT_LISTED */
    number_list tensors;    /* the same for tensors */
    enum trace_object kind; /* of the latest object */
    /* Its settings, then the lists and tables in them that are still being filled. */
    json_t *scopes[TRACE_MAX_SETTING_DEPTH + 1];
    uint64_t depth; /* the last of those */
};

static inline bool is_inventory_record(uint64_t type)
{
    return type >= TRACE_INVENTORY && type <= TRACE_SETTING;
}

/* Fails the cursor for a record that makes no sense. */
void inventory_read_record(struct inventory_reader *reader, uint64_t type, struct cursor *fields);
/* Drops an inventory whose end is missing. */
void inventory_reader_deinit(struct inventory_reader *reader);
