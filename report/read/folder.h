/* Finds the recordings among a folder's files, and tells whether their writers still run. */
#pragma once

#include "report/read/source.h"

typedef ARRAY(char *) path_list;

/* Adds the folder's traces, or without any its snapshots, in natural order. Earlier runs' `.old`
 * files are left out. Fails if there is none. */
bool paths_add_folder(path_list *paths, const char *folder, struct error *error);
void paths_free(path_list *paths);

/* Both in natural order, and each file once. */
struct job_files {
    path_list paths;
    path_list leftovers; /* traces of earlier jobs in the same folders */
};

/* Takes each of `arguments` that is not a folder as it is, and from a folder its latest job. Fails
 * at a folder that has none. `files` starts as zeros, and needs job_files_free() either way. */
bool job_files_find(struct job_files *files, const char *const *arguments, size_t count,
                    struct error *error);
void job_files_free(struct job_files *files);

/* Whether the file starts as a trace or a snapshot does. */
bool is_recording(const char *path);

enum writer {
    WRITER_RUNNING,
    WRITER_GONE,
    WRITER_UNKNOWN
};

/* For a run that is not complete. A process on another host can be unknown. */
enum writer writer_of(const struct source *source);
