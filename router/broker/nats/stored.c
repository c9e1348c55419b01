#include "stored.h"

#include <ctype.h>
#include <string.h>

#include "call.h"
#include "kbn/base/text.h"
#include "kbn/net/base64.h"

/* The tokens after $JS.ACK are: [domain, account,] stream, consumer, times sent, seq, delivery, time,
 * waiting. More may follow the longer form. */
bool kbn_nats_ack_subject_read(const char *subject, kbn_nats_place *place) {
    enum { SHORT_FORM = 7, LONG_FORM = 9 };
    if (!subject || !kbn_text_starts_with(subject, "$JS.ACK."))
        return false;
    kbn_cursor tokens[LONG_FORM];
    size_t count = 0;
    for (const char *at = subject + strlen("$JS.ACK"); *at && count < LONG_FORM; count++) {
        tokens[count] = kbn_cursor_over(at + 1, (size_t)(strchrnul(at + 1, '.') - at - 1));
        at = (const char *)tokens[count].end;
    }
    if (count != SHORT_FORM && count != LONG_FORM)
        return false;
    const kbn_cursor *first = tokens + count - SHORT_FORM;
    *place = (kbn_nats_place){.stream = first[0], .consumer = first[1]};
    uint64_t *numbers[] = {&place->seq, &place->delivery, &place->stored_ns, &place->waiting};
    for (size_t i = 0; i < KBN_COUNT(numbers); i++) {
        char *end;
        *numbers[i] = strtoull((const char *)first[3 + i].at, &end, 10);
        if (!isdigit(*first[3 + i].at) || end != (const char *)first[3 + i].end)
            return false;
    }
    return true;
}

/* The server leaves out a member that is empty. */
static bool read_bytes(const json_t *stored, const char *key, kbn_arena *arena, kbn_cursor *read) {
    const char *text = json_object_get(stored, key) ? kbn_json_text(stored, key) : "";
    const void *bytes;
    size_t size;
    if (!kbn_base64_decode(text, arena, &bytes, &size))
        return false;
    *read = kbn_cursor_over(bytes, size);
    return true;
}

static bool read_time(const char *text, uint64_t *ns) {
    int64_t ms = 0;
    if (!text || !kbn_time_parse(text, &ms, NULL) || ms < 0)
        return false;
    *ns = (uint64_t)(ms / 1000);
    const char *dot = strchr(text, '.'), *digit = dot ? dot + 1 : "";
    for (int i = 0; i < 9; i++)
        *ns = *ns * 10 + (isdigit((uint8_t)*digit) ? (uint64_t)(*digit++ - '0') : 0);
    return true;
}

/* The server writes U+FFFD for bytes that are not UTF-8, and a NUL would cut the subject short. */
static bool is_as_published(const json_t *subject) {
    const char *text = json_string_value(subject);
    return strlen(text) == json_string_length(subject) && !strstr(text, "\xef\xbf\xbd");
}

bool kbn_nats_stored_read(const json_t *answer, kbn_arena *arena, kbn_nats_message *message,
                          kbn_nats_place *place) {
    const json_t *stored = json_object_get(answer, "message");
    *message = (kbn_nats_message){.subject = kbn_arena_strdup(arena, kbn_json_text(stored, "subject"))};
    *place = (kbn_nats_place){.seq = kbn_nats_json_count(stored, "seq"), .is_fetched = true};
    return message->subject && is_as_published(json_object_get(stored, "subject")) && place->seq &&
           read_time(kbn_json_text(stored, "time"), &place->stored_ns) &&
           read_bytes(stored, "hdrs", arena, &message->headers) &&
           read_bytes(stored, "data", arena, &message->payload);
}
