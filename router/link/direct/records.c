#include "records.h"

#include <inttypes.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/link.h"

enum { MAX_LENGTH_BYTES = 3 };
_Static_assert(KBN_MAX_DIRECT_FRAME_BYTES < 1 << 7 * MAX_LENGTH_BYTES, "each allowed length must fit");

void kbn_direct_record_add(kbn_buffer *out, kbn_cursor record) {
    kbn_put_bytes(out, record.at, kbn_cursor_left(record));
}

kbn_direct_record_state kbn_direct_record_next(kbn_cursor *input, size_t max_bytes, kbn_cursor *record) {
    size_t left = kbn_cursor_left(*input);
    kbn_cursor header = kbn_cursor_over(input->at, KBN_MIN(left, MAX_LENGTH_BYTES));
    uint64_t size = kbn_get_uint(&header);
    if (header.failed)
        return left < MAX_LENGTH_BYTES ? KBN_DIRECT_RECORD_PARTIAL : KBN_DIRECT_RECORD_TOO_LARGE;
    if (size > max_bytes)
        return KBN_DIRECT_RECORD_TOO_LARGE;
    if (size > (size_t)(input->end - header.at))
        return KBN_DIRECT_RECORD_PARTIAL;
    *record = kbn_cursor_over(header.at, size);
    input->at = record->end;
    return KBN_DIRECT_RECORD_WHOLE;
}

void kbn_greeting_add(kbn_buffer *out, kbn_greeting greeting) {
    KBN_AUTO_BUFFER record = {0};
    kbn_put_uint(&record, KBN_DIRECT_VERSION);
    kbn_put_uint(&record, greeting.is_trial);
    kbn_put_string(&record, greeting.link);
    kbn_direct_record_add(out, kbn_cursor_of(&record));
}

bool kbn_greeting_decode(kbn_cursor record, kbn_greeting *greeting, kbn_error *err) {
    uint64_t version = kbn_get_uint(&record);
    if (!record.failed && version != KBN_DIRECT_VERSION)
        return kbn_fail(err, "the greeting has version %" PRIu64 " and not %d; run one release at both sites",
                        version, KBN_DIRECT_VERSION);
    greeting->is_trial = kbn_get_below(&record, 2);
    greeting->link = kbn_get_string(&record);
    if (record.failed || kbn_cursor_more(&record) ||
        (greeting->link && !kbn_name_check(greeting->link, NULL)))
        return kbn_fail(err, "the greeting cannot be read");
    return true;
}

void kbn_answer_add(kbn_buffer *out, const char *refusal) {
    KBN_AUTO_BUFFER record = {0};
    kbn_put_string(&record, refusal);
    kbn_direct_record_add(out, kbn_cursor_of(&record));
}

bool kbn_answer_decode(kbn_cursor record, kbn_error *err) {
    const char *refusal = kbn_get_string(&record);
    if (record.failed || kbn_cursor_more(&record) ||
        (refusal && !kbn_text_is_plain(refusal, strlen(refusal))))
        return kbn_fail_as(err, KBN_FAULT_DENIED, "its answer cannot be read");
    return !refusal || kbn_fail_as(err, KBN_FAULT_DENIED, "it turns this site away: %s", refusal);
}
