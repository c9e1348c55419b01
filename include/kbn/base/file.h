/* file.h: reads and writes whole files, and makes and locks folders. Every error names the path. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

/* Appends the file to `out`; "-" is standard input. Refuses one of more than `limit` bytes. */
bool kbn_file_read(const char *path, size_t limit, kbn_buffer *out, kbn_error *err);
/* Appends a file that a person wrote, with "\n" line ends and no byte order mark. A file that is not UTF-8
 * is refused with an error that starts with "PATH:LINE: ". */
bool kbn_file_read_text(const char *path, size_t limit, kbn_buffer *out, kbn_error *err);
/* Reads a file of secrets into the empty buffer `out`. Its bytes are never decoded: only an editor's UTF-8
 * byte order mark is dropped. A NUL byte is refused, because secrets are passed on as C strings. */
bool kbn_file_read_credentials(const char *path, size_t limit, kbn_buffer *out, kbn_error *err);
/* Reads a file that holds one password, token or key on one line, in the same way. Blanks and line ends
 * around the secret are not part of it. The caller frees the result, which is NULL on failure. */
char *kbn_file_read_secret(const char *path, kbn_error *err);
/* Counts lines, which is far quicker than parsing them, so that a file that is too long is refused at once.
 * It closes `file`, which may be NULL. Lines that end in a carriage return alone are not seen. */
bool kbn_file_has_more_lines(FILE *file, size_t most);

/* Writes a file atomically: after a crash it has all of its old content or all of the new. */
bool kbn_file_replace(const char *path, const void *bytes, size_t size, mode_t mode, kbn_error *err);
/* Does the same for a file that must not exist yet. It never replaces one, even in a race. */
bool kbn_file_create(const char *path, const void *bytes, size_t size, mode_t mode, kbn_error *err);
/* Writes all the bytes, or returns false with errno set. */
bool kbn_write_all(int descriptor, const void *bytes, size_t size);

/* Makes the folder, which is private to its owner, and any parents that are missing. */
bool kbn_folder_make(const char *path, kbn_error *err);
/* Makes the folder's list of files survive a power cut. */
bool kbn_folder_sync(const char *path, kbn_error *err);
/* Gives the files that root has made in a folder to the folder's owner, who could not write them otherwise.
 */
bool kbn_folder_hand_over(const char *path, kbn_error *err);
/* Locks a folder for this process until the returned descriptor is closed. It returns -1 on failure. */
int kbn_folder_lock(const char *path, kbn_error *err);

/* Resolves a relative `path` against the folder that holds `file`. The caller frees the result. */
KBN_NONNULL char *kbn_path_beside(const char *file, const char *path);
