#include "kbn/model/link.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <uuid.h>

#include "kbn/base/text.h"

const char *const kbn_link_state_names[KBN_LINK_STATE_COUNT] = {"up", "down", "unknown"};
const char *const kbn_link_kind_names[KBN_LINK_KIND_COUNT] = {"broker", "client"};

const kbn_note_info kbn_notes[KBN_NOTE_COUNT] = {
    [KBN_NOTE_REASON] = {"reason", 0},
    [KBN_NOTE_ADDRESS] = {"address", 0},
    [KBN_NOTE_BANDWIDTH_CONFIDENCE] = {"bandwidth_confidence", KBN_METRIC_BIT(KBN_BANDWIDTH)},
};

/* KBN's namespace is 7d0c5b1e-9a43-4f6b-8c52-e1b7a3d94c60. Every stored id derives from it. */
static const uuid_t kbn_namespace = {0x7d, 0x0c, 0x5b, 0x1e, 0x9a, 0x43, 0x4f, 0x6b,
                                     0x8c, 0x52, 0xe1, 0xb7, 0xa3, 0xd9, 0x4c, 0x60};

bool kbn_name_check(const char *name, kbn_error *err) {
    size_t length = strlen(name);
    if (length == 0)
        return kbn_fail(err, "a name cannot be empty");
    if (length > KBN_MAX_NAME)
        return kbn_fail(err, "the name \"%.40s...\" has %zu bytes, and the limit is %d", name, length,
                        KBN_MAX_NAME);
    if (!kbn_text_is_plain(name, length))
        return kbn_fail(err, "the name \"%s\" holds a control character, or is not UTF-8", name);
    return true;
}

size_t kbn_word_find(const char *const *names, size_t count, const char *word) {
    size_t index = 0;
    while (index < count && strcasecmp(names[index], word) != 0)
        index++;
    return index;
}

kbn_uuid kbn_uuid_random(void) {
    kbn_uuid uuid;
    uuid_generate_random(uuid.bytes);
    return uuid;
}

kbn_uuid kbn_uuid_of(const char *const *parts, size_t count) {
    KBN_AUTO_BUFFER name = {0};
    for (size_t i = 0; i < count; i++) {
        kbn_buffer_add_text(&name, parts[i] ? parts[i] : "");
        kbn_buffer_add_char(&name, '\0');
    }
    kbn_uuid uuid;
    uuid_generate_sha1(uuid.bytes, kbn_namespace, kbn_buffer_text(&name), name.size);
    return uuid;
}

kbn_uuid_text kbn_uuid_format(kbn_uuid uuid) {
    kbn_uuid_text out;
    uuid_unparse_lower(uuid.bytes, out.text);
    return out;
}

bool kbn_uuid_parse(const char *text, kbn_uuid *uuid) {
    return uuid_parse(text, uuid->bytes) == 0;
}

bool kbn_uuid_equal(kbn_uuid a, kbn_uuid b) {
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

void kbn_put_uuid(kbn_buffer *out, kbn_uuid uuid) {
    kbn_put_bytes(out, uuid.bytes, sizeof uuid.bytes);
}

kbn_uuid kbn_get_uuid(kbn_cursor *in) {
    kbn_uuid uuid = {.bytes = {0}};
    kbn_cursor bytes = kbn_get_bytes(in);
    if (bytes.end - bytes.at == sizeof uuid.bytes)
        memcpy(uuid.bytes, bytes.at, sizeof uuid.bytes);
    else
        in->failed = true;
    return uuid;
}

kbn_uuid kbn_link_id(const kbn_link_key *key) {
    const char *parts[] = {"link", key->from, key->to, kbn_link_kind_names[key->kind], key->name};
    return kbn_uuid_of(parts, KBN_COUNT(parts));
}

static int compare_text(const char *a, const char *b) {
    return a == b ? 0 : strcmp(a ? a : "", b ? b : "");
}

int kbn_link_key_compare(const kbn_link_key *a, const kbn_link_key *b) {
    int order = compare_text(a->from, b->from);
    order = order ? order : KBN_ORDER(a->kind, b->kind);
    order = order ? order : compare_text(a->to, b->to);
    return order ? order : compare_text(a->name, b->name);
}

kbn_link_text kbn_link_describe(const kbn_link_key *key) {
    kbn_link_text out;
    if (key->name)
        snprintf(out.text, sizeof out.text, "%s -> %s (%s)", key->from, key->to, key->name);
    else
        snprintf(out.text, sizeof out.text, "%s -> %s", key->from, key->to);
    return out;
}

kbn_link_text kbn_link_index_of(const char *from, const char *to, const char *name) {
    const char *const parts[] = {from, to, name};
    kbn_link_text index;
    char *at = index.text;
    for (size_t i = 0; i < KBN_COUNT(parts); i++) {
        if (parts[i])
            at = mempcpy(at, parts[i], strnlen(parts[i], KBN_MAX_NAME));
        *at++ = '\n'; /* No name has a control character. */
    }
    *at = '\0';
    return index;
}
