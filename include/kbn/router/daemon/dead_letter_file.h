/* dead_letter_file.h: the messages that were set aside, in set-aside.jsonl of the router's folder.
 * docs/router-formats.md has the format.
 *
 * The router appends while kbnctl reads and removes. So a letter is removed by overwriting it with blanks,
 * which moves no other, and a file is deleted only when it is all blank. */
#pragma once

#include <stdio.h>

#include "kbn/router/mesh/core.h"

/* kbnctl lists the ids to resend in the first of these files of the folder, one a line. The router writes a
 * line for each into the second: the id, and a blank and the reason if the letter stays. Then it deletes the
 * first. */
#define KBN_RESEND_REQUEST "resend"
#define KBN_RESEND_ANSWER "resend.answer"

enum { KBN_LETTER_ID_DIGITS = 12, KBN_LETTER_FILES = 2 };
/* The older comes first. */
extern const char *const kbn_letter_file_names[KBN_LETTER_FILES];

/* Returns false with errno set. When both files are full the older goes, and `dropped` gets how many letters
 * it still had. */
bool kbn_dead_letter_file_append(const char *folder, const kbn_refusal *refusal, int64_t wall_ms,
                                 size_t *dropped);
/* Deletes the files that have no letter left. */
void kbn_dead_letter_files_tidy(const char *folder);

/* ---- One letter ---- */

/* A damaged line is a letter too, so that it can be seen and discarded. It has no time, origin or topic. */
typedef struct {
    int64_t wall_ms;
    const char *origin, *reason;
    kbn_message message;
    const char *flaw; /* It says why the letter cannot be resent, or is NULL. */
    kbn_arena arena;
} kbn_letter;

/* Reads a letter's text. The caller frees the result. */
kbn_letter kbn_letter_parse(const char *text, size_t size);
void kbn_letter_free(kbn_letter *letter);
/* Takes the time since it was set aside off its expiry interval. Returns NULL, or why it cannot be resent. */
const char *kbn_letter_prepare(kbn_letter *letter, int64_t now_wall_ms);

/* ---- Going through them, the oldest first ---- */

typedef struct {
    /* These are of the present letter. The id stays the same for as long as the letter is kept. */
    char id[KBN_LETTER_ID_DIGITS + 1];
    const char *text;
    size_t size;
    /* The rest is private. */
    FILE *files[KBN_LETTER_FILES];
    size_t file;
    char *line;
    size_t line_size, line_capacity, next;
    off_t line_offset;
} kbn_letter_reader;

/* A file that is missing has no letters. Close the reader even after a failure. */
bool kbn_letter_reader_open(kbn_letter_reader *reader, const char *folder, bool may_remove, kbn_error *err);
/* Moves on by one line, or by one letter within it. The `size` of a blank line is 0. Returns false at the
 * end. */
bool kbn_letter_reader_next(kbn_letter_reader *reader);
/* Removes the present letter. */
bool kbn_letter_reader_remove(const kbn_letter_reader *reader, kbn_error *err);
void kbn_letter_reader_close(kbn_letter_reader *reader); /* Accepts one that is zeroed. */
