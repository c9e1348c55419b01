#include "copies.h"

#include <string.h>

/* A copy must outlast the time between two listings. */
enum { KEPT_MS = 15000, EARLY_MS = 3000 };

struct kbn_nats_copy {
    kbn_nats_copy *next;
    uint64_t fingerprint;
    int64_t at_ms;
    size_t size, header_bytes, payload_bytes;
    char bytes[]; /* the headers, the payload and the subject */
};

/* `before` is NULL for the first. The caller frees the result. */
static kbn_nats_copy *unlink_after(kbn_nats_copies *copies, kbn_nats_copy *before) {
    kbn_nats_copy **link = before ? &before->next : &copies->first, *copy = *link;
    *link = copy->next;
    if (copies->last == copy)
        copies->last = before;
    copies->bytes -= copy->size;
    return copy;
}

static void remove_early(kbn_nats_copies *copies, size_t index) {
    kbn_close_gap(copies->early, &copies->early_count, index, sizeof *copies->early);
}

void kbn_nats_copies_add(kbn_nats_copies *copies, const kbn_nats_message *message, int64_t now_ms) {
    uint64_t fingerprint = kbn_nats_fingerprint(message);
    for (size_t i = 0; i < copies->early_count; i++) {
        if (copies->early[i].fingerprint == fingerprint) {
            remove_early(copies, i);
            return;
        }
    }
    size_t header_bytes = kbn_cursor_left(message->headers),
           payload_bytes = kbn_cursor_left(message->payload);
    size_t subject_bytes = strlen(message->subject) + 1;
    size_t size = sizeof(kbn_nats_copy) + header_bytes + payload_bytes + subject_bytes;
    kbn_nats_copy *copy = kbn_realloc(NULL, 1, size);
    *copy = (kbn_nats_copy){.fingerprint = fingerprint,
                            .at_ms = now_ms,
                            .size = size,
                            .header_bytes = header_bytes,
                            .payload_bytes = payload_bytes};
    if (header_bytes)
        memcpy(copy->bytes, message->headers.at, header_bytes);
    if (payload_bytes)
        memcpy(copy->bytes + header_bytes, message->payload.at, payload_bytes);
    memcpy(copy->bytes + header_bytes + payload_bytes, message->subject, subject_bytes);
    if (copies->last)
        copies->last->next = copy;
    else
        copies->first = copy;
    copies->last = copy;
    copies->bytes += size;
}

void kbn_nats_copies_cancel(kbn_nats_copies *copies, const kbn_nats_message *message, int64_t now_ms) {
    uint64_t fingerprint = kbn_nats_fingerprint(message);
    kbn_nats_copy *before = NULL, *copy = copies->first;
    for (size_t i = 0; copy && i < KBN_COPIES_REACH; i++, before = copy, copy = copy->next) {
        if (copy->fingerprint != fingerprint)
            continue;
        free(unlink_after(copies, before));
        /* The stream has refused the copies that stay far behind, and they would hide the later ones. */
        if (i > KBN_COPIES_REACH / 2)
            free(unlink_after(copies, NULL));
        return;
    }
    if (copies->early_count == KBN_COPIES_REACH)
        remove_early(copies, 0);
    copies->early[copies->early_count].fingerprint = fingerprint;
    copies->early[copies->early_count++].at_ms = now_ms;
}

bool kbn_nats_copies_trim(kbn_nats_copies *copies, size_t most_bytes, int64_t now_ms) {
    bool overflows = copies->bytes > most_bytes;
    while (copies->first && (copies->bytes > most_bytes || now_ms - copies->first->at_ms > KEPT_MS))
        free(unlink_after(copies, NULL));
    while (copies->early_count && now_ms - copies->early[0].at_ms > EARLY_MS)
        remove_early(copies, 0);
    return overflows;
}

void kbn_nats_copies_release(kbn_nats_copies *copies, const kbn_strings *kept, kbn_nats_copy_taker *take,
                             void *context) {
    for (kbn_nats_copy *before = NULL, *copy; (copy = before ? before->next : copies->first);) {
        kbn_nats_message message = {
            .subject = copy->bytes + copy->header_bytes + copy->payload_bytes,
            .headers = kbn_cursor_over(copy->bytes, copy->header_bytes),
            .payload = kbn_cursor_over(copy->bytes + copy->header_bytes, copy->payload_bytes)};
        if (kbn_nats_any_covers(kept, message.subject)) {
            before = copy;
            continue;
        }
        take(context, &message);
        free(unlink_after(copies, before));
    }
}

void kbn_nats_copies_free(kbn_nats_copies *copies) {
    while (copies->first)
        free(unlink_after(copies, NULL));
}
