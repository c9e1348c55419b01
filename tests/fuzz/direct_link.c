/* The input is what comes inside TLS on a direct link. Each record is tried as a greeting and as an answer.
 */
#include <assert.h>

#include "link/direct/records.h"
#include "targets.h"

static void read_again(kbn_greeting greeting) {
    KBN_AUTO_BUFFER written = {0};
    kbn_greeting_add(&written, greeting);
    kbn_cursor input = kbn_cursor_of(&written), record;
    kbn_greeting again;
    bool is_read =
        kbn_direct_record_next(&input, KBN_MAX_GREETING_BYTES, &record) == KBN_DIRECT_RECORD_WHOLE &&
        kbn_greeting_decode(record, &again, NULL);
    assert(is_read && again.is_trial == greeting.is_trial);
}

void fuzz_direct_link(char *bytes, size_t size) {
    kbn_cursor input = kbn_cursor_over(bytes, size), record;
    while (kbn_direct_record_next(&input, KBN_MAX_DIRECT_FRAME_BYTES, &record) == KBN_DIRECT_RECORD_WHOLE) {
        kbn_error err;
        kbn_greeting greeting;
        if (kbn_greeting_decode(record, &greeting, &err))
            read_again(greeting);
        kbn_answer_decode(record, &err);
    }
}
