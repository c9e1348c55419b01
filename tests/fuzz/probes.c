#include <string.h>

#include "pcapng.h"
#include "stamp.h"
#include "targets.h"

void fuzz_stamp(char *bytes, size_t size) {
    kbn_stamp_key key = kbn_stamp_key_of("secret", strlen("secret"));
    const kbn_stamp_key *modes[] = {NULL, &key};
    for (size_t i = 0; i < KBN_COUNT(modes); i++) {
        kbn_stamp stamp;
        if (kbn_stamp_read(modes[i], (uint8_t *)bytes, size, &stamp))
            kbn_stamp_is_reply(&stamp);
        kbn_stamp_read_quoted(modes[i], (uint8_t *)bytes, size, &stamp.seq);
        kbn_tlvs tlvs = kbn_stamp_tlvs(modes[i], (uint8_t *)bytes, size);
        kbn_tlvs_verify(modes[i], 1, tlvs);
        for (kbn_tlv tlv; kbn_tlvs_next(&tlvs, &tlv);)
            continue;
    }
}

/* A link type, and then frames that each start with their length. */
void fuzz_frame(char *text, size_t size) {
    const uint8_t *bytes = (uint8_t *)text;
    kbn_tcp_flows flows = {.limit = 100};
    for (size_t at = 2; size > 2 && kbn_tcp_flows_can_read(bytes[0]) && at < size; at += bytes[at - 1] + 1U) {
        size_t length = KBN_MIN(bytes[at - 1], size - at);
        KBN_AUTO_FREE uint8_t *exact = kbn_memdup(bytes + at, length);
        kbn_tcp_flows_add(
            &flows, &(kbn_captured_frame){bytes[0], (int64_t)at, exact, length, length + at % 2 * 1000});
    }
    kbn_tcp_flows_free(&flows);
}

void fuzz_pcapng(char *bytes, size_t size) {
    FILE *file = fmemopen(bytes, size, "r");
    kbn_tcp_flows flows = {.limit = 100};
    kbn_error err;
    kbn_pcapng_read(file, &flows, &err);
    kbn_tcp_flows_free(&flows);
    fclose(file);
}
