#include "copies.h"

#include <string.h>

/* A copy must outlast the time between two listings. */
enum { KEPT_MS = 15000, EARLY_MS = 3000 };

struct kbn_nats_copy {
    kbn_nats_copy *previous, *next;
    kbn_nats_copy
        *next_alike; /* Those of one fingerprint make a ring, in which the oldest follows the latest. */
    uint64_t fingerprint, number, least_seq;
    int64_t at_ms;
    size_t size, header_bytes, payload_bytes;
    char bytes[]; /* the headers, the payload and the subject */
};

static void append(kbn_nats_copies *copies, kbn_nats_copy *copy) {
    kbn_nats_copy *latest = kbn_table_put(&copies->alike, &copy->fingerprint, sizeof copy->fingerprint, copy);
    copy->next_alike = latest ? latest->next_alike : copy;
    if (latest)
        latest->next_alike = copy;
    copy->previous = copies->last;
    if (copies->last)
        copies->last->next = copy;
    else
        copies->first = copy;
    copies->last = copy;
    copies->count++;
    copies->bytes += copy->size;
}

static void leave_ring(kbn_nats_copies *copies, kbn_nats_copy *copy) {
    if (copy->next_alike == copy) {
        kbn_table_remove(&copies->alike, &copy->fingerprint, sizeof copy->fingerprint);
        return;
    }
    kbn_nats_copy *latest = kbn_table_get(&copies->alike, &copy->fingerprint, sizeof copy->fingerprint);
    /* Only two subjects with one fingerprint make this walk: otherwise the oldest always goes first. */
    kbn_nats_copy *before = latest;
    while (before->next_alike != copy)
        before = before->next_alike;
    before->next_alike = copy->next_alike;
    if (copy == latest)
        kbn_table_put(&copies->alike, &copy->fingerprint, sizeof copy->fingerprint, before);
}

static void drop(kbn_nats_copies *copies, kbn_nats_copy *copy) {
    leave_ring(copies, copy);
    if (copy == copies->first)
        copies->first = copy->next;
    else
        copy->previous->next = copy->next;
    if (copy->next)
        copy->next->previous = copy->previous;
    else
        copies->last = copy->previous;
    copies->count--;
    copies->bytes -= copy->size;
    free(copy);
}

static void drop_first_as_stray(kbn_nats_copies *copies) {
    if (!copies->stray_seq || copies->first->least_seq < copies->stray_seq)
        copies->stray_seq = copies->first->least_seq;
    drop(copies, copies->first);
}

static void remove_early(kbn_nats_copies *copies, size_t index) {
    kbn_close_gap(copies->early, &copies->early_count, index, sizeof *copies->early);
}

void kbn_nats_copies_add(kbn_nats_copies *copies, const kbn_nats_message *message, uint64_t least_seq,
                         int64_t now_ms) {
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
                            .number = copies->added++,
                            .least_seq = least_seq,
                            .at_ms = now_ms,
                            .size = size,
                            .header_bytes = header_bytes,
                            .payload_bytes = payload_bytes};
    if (header_bytes)
        memcpy(copy->bytes, message->headers.at, header_bytes);
    if (payload_bytes)
        memcpy(copy->bytes + header_bytes, message->payload.at, payload_bytes);
    memcpy(copy->bytes + header_bytes + payload_bytes, message->subject, subject_bytes);
    append(copies, copy);
}

void kbn_nats_copies_cancel(kbn_nats_copies *copies, const kbn_nats_message *message, int64_t now_ms) {
    uint64_t fingerprint = kbn_nats_fingerprint(message);
    const kbn_nats_copy *latest = kbn_table_get(&copies->alike, &fingerprint, sizeof fingerprint);
    if (latest) {
        uint64_t number = latest->next_alike->number;
        drop(copies, latest->next_alike);
        while (copies->first && copies->first->number + KBN_COPIES_REACH < number)
            drop_first_as_stray(copies);
        return;
    }
    if (copies->early_count == KBN_COPIES_REACH)
        remove_early(copies, 0);
    copies->early[copies->early_count].fingerprint = fingerprint;
    copies->early[copies->early_count++].at_ms = now_ms;
}

void kbn_nats_copies_sweep(kbn_nats_copies *copies, int64_t until_ms) {
    while (copies->first && copies->first->at_ms < until_ms)
        drop_first_as_stray(copies);
}

bool kbn_nats_copies_trim(kbn_nats_copies *copies, size_t most_bytes, int64_t now_ms) {
    size_t count = copies->count;
    while (copies->first && (copies->bytes > most_bytes || now_ms - copies->first->at_ms > KEPT_MS))
        drop(copies, copies->first);
    while (copies->early_count && now_ms - copies->early[0].at_ms > EARLY_MS)
        remove_early(copies, 0);
    return copies->count < count;
}

void kbn_nats_copies_release(kbn_nats_copies *copies, const kbn_strings *kept, kbn_nats_copy_taker *take,
                             void *context) {
    for (kbn_nats_copy *copy = copies->first, *next; copy; copy = next) {
        next = copy->next;
        kbn_nats_message message = {
            .subject = copy->bytes + copy->header_bytes + copy->payload_bytes,
            .headers = kbn_cursor_over(copy->bytes, copy->header_bytes),
            .payload = kbn_cursor_over(copy->bytes + copy->header_bytes, copy->payload_bytes)};
        if (kbn_nats_any_covers(kept, message.subject))
            continue;
        take(context, &message);
        drop(copies, copy);
    }
}

void kbn_nats_copies_free(kbn_nats_copies *copies) {
    while (copies->first)
        drop(copies, copies->first);
}
