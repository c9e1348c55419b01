#include "wire/parcel.h"

enum { SHAKY = 1, STANDBY = 2 };
enum { WATCH_ONLY = 1 };
enum { TARGET = 1, PATIENT = 2 };

static const char *get_name(kbn_cursor *in) {
    const char *name = kbn_get_text(in);
    in->failed |= !kbn_name_check(name, NULL);
    return name;
}

void kbn_parcel_encode_head(const kbn_parcel *parcel, kbn_buffer *out) {
    bool data = parcel->kind == KBN_PARCEL_DATA;
    kbn_put_uint(out, parcel->kind);
    kbn_put_string(out, parcel->origin);
    kbn_put_uint(out, parcel->epoch);
    kbn_put_uint(out, parcel->end);
    kbn_put_uint(out, data ? parcel->age_ms : parcel->gap_round);
    kbn_put_uint(out, parcel->stop_count);
    for (const kbn_stop *stop = parcel->stops; stop < parcel->stops + parcel->stop_count; stop++) {
        kbn_put_string(out, stop->site);
        kbn_put_string(out, stop->link);
        kbn_put_uint(out, stop->behind);
        kbn_put_uint(out, stop->target ? TARGET | (stop->patient ? PATIENT : 0U) : 0U);
        if (!stop->target || !data)
            continue;
        kbn_put_uint(out, stop->slot);
        kbn_put_uint(out, stop->floor);
        kbn_put_uint(out, stop->after - stop->floor);
        kbn_put_uint(out, stop->round);
    }
}

static kbn_stop get_stop(kbn_cursor *in, size_t stops_left, bool data) {
    kbn_stop stop = {.site = kbn_get_text(in)};
    stop.link = kbn_get_string(in);
    stop.behind = kbn_get_below(in, stops_left);
    uint64_t flags = kbn_get_uint(in);
    stop.target = flags & TARGET;
    stop.patient = flags & PATIENT;
    if (stop.target && data) {
        stop.slot = kbn_get_below(in, KBN_MAX_SITES);
        stop.floor = kbn_get_uint(in);
        stop.after = stop.floor + kbn_get_uint(in);
        stop.round = kbn_get_uint(in);
    }
    return stop;
}

bool kbn_parcel_decode(kbn_cursor in, kbn_parcel_kind kind, kbn_stops *stops, kbn_parcel *parcel) {
    bool data = kind == KBN_PARCEL_DATA;
    *parcel = (kbn_parcel){kind, .origin = get_name(&in)};
    parcel->epoch = kbn_get_uint(&in);
    parcel->end = kbn_get_uint(&in);
    *(data ? &parcel->age_ms : &parcel->gap_round) = kbn_get_uint(&in);
    stops->count = 0;
    for (size_t left = kbn_get_below(&in, KBN_MAX_STOPS + 1); left && !in.failed; left--)
        KBN_APPEND(*stops, get_stop(&in, left, data));
    parcel->stops = stops->items;
    parcel->stop_count = stops->count;
    parcel->batch = in;
    for (kbn_entry entry; data && kbn_batch_next(&in, &entry);)
        continue;
    return !in.failed && stops->count && stops->items[0].behind == stops->count - 1 &&
           parcel->age_ms <= INT64_MAX / 2;
}

void kbn_advert_encode(const kbn_advert *advert, kbn_buffer *out) {
    kbn_put_uint(out, KBN_PARCEL_ADVERT);
    kbn_put_string(out, advert->site);
    kbn_put_uint(out, advert->version);
    kbn_put_uint(out, advert->epoch);
    kbn_put_uint(out, advert->watch_only ? WATCH_ONLY : 0);
    kbn_put_uint(out, advert->links.count);
    KBN_EACH (link, advert->links) {
        kbn_put_string(out, link->to);
        kbn_put_string(out, link->name);
        kbn_put_uint(out, link->rtt_ms);
        kbn_put_uint(out, link->generation);
        kbn_put_uint(out, (link->shaky ? SHAKY : 0U) | (link->standby ? STANDBY : 0U));
    }
    kbn_put_uint(out, advert->bridges.count);
    KBN_EACH (bridge, advert->bridges)
        kbn_put_uint(out, *bridge);
}

static kbn_advert_link get_link(kbn_cursor *in, const char *from) {
    kbn_advert_link link = {.to = get_name(in)};
    link.name = kbn_get_string(in);
    in->failed |= link.name && !kbn_name_check(link.name, NULL);
    link.rtt_ms = kbn_get_below(in, INT32_MAX);
    link.generation = kbn_get_uint(in);
    uint64_t flags = kbn_get_uint(in);
    link.shaky = flags & SHAKY;
    link.standby = flags & STANDBY;
    link.id = kbn_link_id(&(kbn_link_key){from, link.to, link.name, KBN_KIND_BROKER});
    return link;
}

bool kbn_advert_decode(kbn_cursor in, kbn_advert *advert) {
    in.failed |= kbn_cursor_left(in) > KBN_MAX_ADVERT_BYTES || kbn_get_uint(&in) != KBN_PARCEL_ADVERT;
    *advert = (kbn_advert){.site = get_name(&in)};
    advert->version = kbn_get_uint(&in);
    advert->epoch = kbn_get_uint(&in);
    advert->watch_only = kbn_get_uint(&in) & WATCH_ONLY;
    for (size_t left = kbn_get_count(&in); left && !in.failed; left--)
        KBN_APPEND(advert->links, get_link(&in, advert->site));
    for (size_t left = kbn_get_count(&in); left && !in.failed; left--)
        KBN_APPEND(advert->bridges, kbn_get_uint(&in));
    return !in.failed && advert->version <= INT64_MAX;
}

void kbn_advert_free(kbn_advert *advert) {
    free(advert->links.items);
    free(advert->bridges.items);
    *advert = (kbn_advert){0};
}
