/* link.h: the names, states and identity of brokers and links. Enums are stored by number. */
#pragma once

#include "kbn/base/binary.h"
#include "kbn/model/metric.h"

enum { KBN_MAX_NAME = 128, KBN_MAX_NOTE = 256 };

/* Checks that a name has 1 to KBN_MAX_NAME bytes of UTF-8, without control characters. */
bool kbn_name_check(const char *name, kbn_error *err);

typedef enum { KBN_LINK_UP, KBN_LINK_DOWN, KBN_LINK_UNKNOWN, KBN_LINK_STATE_COUNT } kbn_link_state;
typedef enum { KBN_KIND_BROKER, KBN_KIND_CLIENT, KBN_LINK_KIND_COUNT } kbn_link_kind;
extern const char *const kbn_link_state_names[KBN_LINK_STATE_COUNT];
extern const char *const kbn_link_kind_names[KBN_LINK_KIND_COUNT];

/* Returns the index of `word` in `names`, in any letter case, or `count` if it is not there. */
size_t kbn_word_find(const char *const *names, size_t count, const char *word);

/* A note is an attribute of a link whose value is text. Notes are stored by number, so new ones go at the
 * end. */
typedef enum { KBN_NOTE_REASON, KBN_NOTE_ADDRESS, KBN_NOTE_BANDWIDTH_CONFIDENCE, KBN_NOTE_COUNT } kbn_note;
typedef struct {
    const char *name;
    kbn_metric_set about; /* A reader who may not see these metrics does not see the note. */
} kbn_note_info;
extern const kbn_note_info kbn_notes[KBN_NOTE_COUNT];

typedef struct {
    uint8_t bytes[16];
} kbn_uuid;
typedef struct {
    char text[37];
} kbn_uuid_text;

kbn_uuid kbn_uuid_random(void);
/* Returns the version 5 UUID, in KBN's namespace, of the parts with a NUL after each. NULL counts as "". */
kbn_uuid kbn_uuid_of(const char *const *parts, size_t count);
kbn_uuid_text kbn_uuid_format(kbn_uuid uuid);
bool kbn_uuid_parse(const char *text, kbn_uuid *uuid);
bool kbn_uuid_equal(kbn_uuid a, kbn_uuid b);
void kbn_put_uuid(kbn_buffer *out, kbn_uuid uuid);
kbn_uuid kbn_get_uuid(kbn_cursor *in);

/* A key identifies one direction of one link. It borrows its strings. */
typedef struct {
    const char *from, *to;
    const char *name; /* Only a parallel link has a name. Others have NULL. */
    kbn_link_kind kind;
} kbn_link_key;

/* Returns the link's id, which is the same on every host. */
kbn_uuid kbn_link_id(const kbn_link_key *key);
/* Orders by from, kind, to and name. */
int kbn_link_key_compare(const kbn_link_key *a, const kbn_link_key *b);

typedef struct {
    char text[3 * KBN_MAX_NAME + 16];
} kbn_link_text;

/* Names a link for people, as in "dublin -> paris" or "dublin -> paris (vpn)". */
kbn_link_text kbn_link_describe(const kbn_link_key *key);
/* Returns a key for a table, which no other three names have. NULL counts as "". */
kbn_link_text kbn_link_index_of(const char *from, const char *to, const char *name);
