#include "engine/link_paths.h"

#include "engine/emit.h"
#include "engine/network_edit.h"
#include "kbn/aggregator/paths.h"

/* A delay that has lasted so long is the path's usual one. */
enum { DELAY_BECOMES_USUAL_MS = 86400000 };

const kbn_traceroute *kbn_link_hops(const kbn_link *link) {
    const kbn_link_path *path = link->path;
    if (!path || !path->latest->hop_count)
        return NULL;
    return path->latest->is_cut ? path->whole : path->latest;
}

kbn_path_fault kbn_link_path_fault(const kbn_link *link) {
    kbn_link_state state = kbn_link_state_now(link);
    if (link->path && state == (link->path->fault.kind == KBN_PATH_CUT ? KBN_LINK_DOWN : KBN_LINK_UP))
        return link->path->fault;
    return (kbn_path_fault){.kind = KBN_PATH_SOUND};
}

static void replace(kbn_traceroute **slot, const kbn_traceroute *with) {
    kbn_traceroute *copy = with ? kbn_traceroute_copy(with) : NULL;
    free(*slot);
    *slot = copy;
}

static void announce_change(kbn_engine *engine, const kbn_link *link, const kbn_traceroute *before,
                            const kbn_traceroute *now, kbn_instant arrived) {
    /* An engine without a mesh is replaying its store, which has the event already. */
    if (!engine->mesh)
        return;
    KBN_AUTO_BUFFER both = {0};
    kbn_traceroute_encode(before, &both);
    kbn_traceroute_encode(now, &both);
    kbn_event event = {.kind = KBN_EVENT_PATH,
                       .path = {.link = link->key, .traceroutes = kbn_cursor_of(&both)}};
    kbn_engine_emit(engine, &event, arrived);
}

/* Returns the traceroute that shows the path without its present delay, loss or cut, or NULL. */
static const kbn_traceroute *usual_of(const kbn_link_path *path, int64_t wall_ms) {
    bool has_settled =
        path->fault.kind == KBN_PATH_SLOW && wall_ms - path->fault_since_wall_ms >= DELAY_BECOMES_USUAL_MS;
    if (path->fault.kind > KBN_PATH_BLACK_HOLE && !has_settled)
        return path->before;
    return path->latest->hop_count ? path->latest : NULL;
}

static void take_hops(kbn_engine *engine, kbn_link *link, const kbn_traceroute *now, kbn_instant arrived) {
    kbn_link_path *path = link->path;
    const kbn_traceroute *whole = kbn_link_hops(link), *usual = usual_of(path, now->wall_ms);
    kbn_path_fault fault = kbn_traceroute_find_fault(now, usual, whole);
    bool has_changed = whole && !now->is_cut && kbn_traceroute_first_change(whole, now);
    if (has_changed)
        announce_change(engine, link, whole, now, arrived);
    if (fault.kind > KBN_PATH_BLACK_HOLE || (now->has_black_hole && !path->latest->has_black_hole))
        replace(&path->before, usual);
    else if (has_changed)
        replace(&path->before, whole);
    if (fault.kind != path->fault.kind || fault.hop != path->fault.hop)
        path->fault_since_wall_ms = now->wall_ms;
    path->fault = fault;
    replace(&path->whole, now->is_cut ? whole : NULL);
    replace(&path->latest, now);
}

/* A monitor that has just started may know the MTU before the hops, or the hops before the MTU. What it does
 * not know yet stays as it was. */
static void fill_gaps(kbn_traceroute *now, const kbn_traceroute *known) {
    if (!now->mtu) {
        now->mtu = known->mtu;
        now->has_black_hole = known->has_black_hole;
    }
    if (!now->hop_count) {
        now->hops = known->hops;
        now->hop_count = known->hop_count;
        now->is_cut = known->is_cut;
    }
    if (now->has_black_hole && !now->black_hole_hop && now->mtu == known->mtu && !now->is_cut &&
        now->hop_count == known->hop_count && !kbn_traceroute_first_change(known, now))
        now->black_hole_hop = known->black_hole_hop;
}

static int64_t time_of(const kbn_traceroute *reported, const kbn_report_record *record) {
    int64_t wall_ms =
        reported->wall_ms ? reported->wall_ms - record->clock_offset_ms : record->sample_wall_ms;
    return KBN_MAX(KBN_MIN(wall_ms, record->arrived.wall_ms), 1);
}

void kbn_link_paths_take(kbn_engine *engine, kbn_link *link, const kbn_traceroute *reported,
                         const kbn_report_record *record) {
    kbn_network *network = &engine->network;
    if (!reported->hop_count && !reported->mtu) {
        kbn_link_forget_path(network, link);
        return;
    }
    kbn_traceroute now = *reported;
    now.wall_ms = time_of(reported, record);
    bool has_hops = link->path && link->path->latest->hop_count;
    if (!has_hops && network->traced_link_count == KBN_MAX_TRACED_LINKS) {
        now = (kbn_traceroute){.wall_ms = now.wall_ms, .mtu = now.mtu, .has_black_hole = now.has_black_hole};
        if (!link->path && !now.has_black_hole)
            return;
    }
    if (!link->path) {
        link->path = kbn_alloc(1, sizeof *link->path);
        link->path->latest = kbn_traceroute_copy(&(kbn_traceroute){0});
    }
    network->traced_link_count += !has_hops && now.hop_count;
    fill_gaps(&now, link->path->latest);
    take_hops(engine, link, &now, record->arrived);
}

bool kbn_link_paths_take_late(kbn_engine *engine, kbn_link *link, const kbn_traceroute *reported,
                              const kbn_report_record *record) {
    bool is_news = !link->path || time_of(reported, record) > link->path->latest->wall_ms;
    if (is_news)
        kbn_link_paths_take(engine, link, reported, record);
    return is_news;
}

static void put_optional(const kbn_traceroute *traceroute, kbn_buffer *out) {
    kbn_put_uint(out, traceroute != NULL);
    if (traceroute)
        kbn_traceroute_encode(traceroute, out);
}

static kbn_traceroute *get_traceroute(kbn_cursor *in) {
    kbn_ip_hop room[KBN_MAX_IP_HOPS];
    kbn_traceroute traceroute = kbn_traceroute_decode(in, room);
    return kbn_traceroute_copy(&traceroute);
}

void kbn_link_paths_encode(const kbn_network *network, kbn_buffer *out) {
    KBN_EACH (broker, network->brokers) {
        KBN_EACH (link, (*broker)->links) {
            const kbn_link_path *path = (*link)->path;
            put_optional(path ? path->latest : NULL, out);
            if (!path)
                continue;
            put_optional(path->before, out);
            put_optional(path->whole, out);
            kbn_put_int(out, path->fault_since_wall_ms);
            kbn_put_uint(out, path->fault.kind);
        }
    }
}

static void get_path(kbn_network *network, kbn_link *link, kbn_cursor *in) {
    kbn_link_forget_path(network, link);
    kbn_link_path *path = link->path = kbn_alloc(1, sizeof *path);
    path->latest = get_traceroute(in);
    path->before = kbn_get_below(in, 2) ? get_traceroute(in) : NULL;
    path->whole = kbn_get_below(in, 2) ? get_traceroute(in) : NULL;
    in->failed |= path->whole && !path->whole->hop_count;
    path->fault_since_wall_ms = kbn_get_int(in) & (INT64_MAX >> 1);
    /* While the path is slow, `before` is what it was judged against. */
    bool is_slow = kbn_get_below(in, KBN_PATH_FAULT_COUNT) == KBN_PATH_SLOW;
    path->fault = kbn_traceroute_find_fault(path->latest, is_slow ? path->before : NULL, path->whole);
    network->traced_link_count += path->latest->hop_count != 0;
}

void kbn_link_paths_decode(kbn_network *network, kbn_cursor *in) {
    KBN_EACH (broker, network->brokers)
        KBN_EACH (link, (*broker)->links)
            if (kbn_cursor_more(in) && kbn_get_below(in, 2))
                get_path(network, *link, in);
}
