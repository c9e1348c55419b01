/* The links that start and end here: which are open, which work, and what comes over them. */
#include <string.h>

#include "core/parts.h"
#include "kbn/base/text.h"

enum {
    BROKER_QUEUE = 800, /* Mosquitto keeps 1,000 messages for a client, and all neighbours share that */
    LEAST_CREDIT = 16,
    REDIAL_AFTER_DEATHS = 2, /* times dead_after */
    REDIAL_AGAIN_MS = 5000,
    RAREST_REDIAL_MS = 300000,
    CUT_OFF_MS = 5000, /* without a working link for so long, a site opens its standby links */
    LONGEST_SHAKY_MS = 30000,
    RTT_STEP_MS = 10,
};

const kbn_outlinks *kbn_core_links(const kbn_core *core) {
    return &core->links;
}

kbn_outlink *kbn_links_find(const kbn_core *core, const char *to, const char *name) {
    KBN_EACH (link, core->links)
        if (strcmp((*link)->to->name, to) == 0 && kbn_text_equal((*link)->sender.link, name))
            return *link;
    return NULL;
}

bool kbn_link_has_room(const kbn_outlink *link) {
    return link && link->sender.up && link->sender.lanes[KBN_LANE_DATA].bytes < KBN_OWN_QUEUE_BYTES;
}

static void free_link(kbn_core *core, kbn_outlink *link) {
    core->hooks.link_removed(core->hooks.context, link);
    kbn_hop_sender_reset(&link->sender);
    free(link);
}

void kbn_links_free(kbn_core *core) {
    KBN_EACH (link, core->links)
        free_link(core, *link);
    free(core->links.items);
}

static void expect_answer(const kbn_core *core, kbn_outlink *link) {
    link->down_ms = core->now.steady_ms;
    link->redial_ms =
        link->down_ms + KBN_MAX(REDIAL_AGAIN_MS, REDIAL_AFTER_DEATHS * core->mesh->router.dead_after_ms);
}

/* Takes it out of the core's list, or makes it. */
static kbn_outlink *claim_link(kbn_core *core, const kbn_mesh_link *spec) {
    kbn_uuid id = kbn_link_id(&spec->key);
    for (size_t i = 0; i < core->links.count; i++) {
        kbn_outlink *link = core->links.items[i];
        if (kbn_uuid_equal(link->id, id)) {
            KBN_REMOVE(core->links, i);
            return link;
        }
    }
    kbn_outlink *link = kbn_alloc(1, sizeof *link);
    link->id = id;
    link->to = kbn_site_find(core, spec->key.to);
    link->sender.session = 1 + kbn_random_below(&core->random, UINT32_MAX);
    link->sender.generation = link->generation = kbn_random_below(&core->random, UINT32_MAX);
    expect_answer(core, link);
    kbn_hop_sender_reset(&link->sender);
    return link;
}

void kbn_links_configure(kbn_core *core) {
    kbn_outlinks links = {0};
    KBN_EACH (spec, core->self->broker->links) {
        kbn_outlink *link = claim_link(core, spec);
        link->spec = spec;
        link->open |= !spec->standby;
        link->sender.link = spec->key.name;
        link->sender.dead_after_ms = core->mesh->router.dead_after_ms;
        size_t share = BROKER_QUEUE / KBN_MAX(link->to->broker->links.count, 1);
        link->sender.credit = KBN_MIN(KBN_MAX(share, LEAST_CREDIT), KBN_MOST_CREDIT);
        KBN_APPEND(links, link);
    }
    kbn_links_free(core);
    core->links = links;
}

void kbn_core_link_moved(kbn_outlink *link) {
    kbn_hop_sender_reset(&link->sender);
}

void kbn_core_set_standby(kbn_core *core, bool called_for) {
    core->standby_called_for = called_for;
}

static void review_standby(kbn_core *core, kbn_outlink *link) {
    int64_t now_ms = core->now.steady_ms;
    link->sender.calling =
        link->spec->standby && (core->standby_called_for || now_ms - core->connected_ms >= CUT_OFF_MS);
    bool open = !link->spec->standby || link->sender.calling || now_ms < link->to->calling_until_ms;
    if (open != link->open) {
        kbn_hop_sender_reset(&link->sender);
        expect_answer(core, link);
    }
    link->open = open;
}

static bool rtt_has_moved(const kbn_outlink *link) {
    int64_t change_ms = llabs(link->sender.rtt_ms - link->rtt_ms);
    return change_ms >= RTT_STEP_MS && 4 * change_ms >= KBN_MAX(link->sender.rtt_ms, link->rtt_ms);
}

static void note_state(kbn_core *core, kbn_outlink *link) {
    int64_t now_ms = core->now.steady_ms;
    link->up = link->sender.up;
    if (link->up) {
        kbn_hold_came_up(&link->hold, now_ms);
        link->hold.until_ms = KBN_MIN(link->hold.until_ms, now_ms + LONGEST_SHAKY_MS);
    } else {
        link->down_ms = now_ms;
        link->redial_ms = now_ms + REDIAL_AFTER_DEATHS * link->sender.dead_after_ms;
        if (now_ms - link->sender.echoed_ms >= link->sender.dead_after_ms)
            kbn_hold_went_down(&link->hold, now_ms);
    }
    core->advert_due = true;
    core->hooks.link_changed(core->hooks.context, link);
}

static void review_link(kbn_core *core, kbn_outlink *link) {
    review_standby(core, link);
    if (link->up != link->sender.up)
        note_state(core, link);
    if (link->open && !link->up && kbn_core_due(core, link->redial_ms)) {
        /* Ever more rarely, since it is mostly the far router that is away, and not the connection. */
        int64_t silent_ms = core->now.steady_ms - link->down_ms;
        link->redial_ms =
            core->now.steady_ms + KBN_MIN(KBN_MAX(silent_ms, REDIAL_AGAIN_MS), RAREST_REDIAL_MS);
        core->hooks.redial(core->hooks.context, link);
    }
    if (!link->up)
        return;
    if (!link->spec->standby)
        core->connected_ms = core->now.steady_ms;
    bool shaky = !kbn_core_due(core, link->hold.until_ms),
         renewed = link->generation != link->sender.generation;
    if (!renewed && shaky == link->shaky && !rtt_has_moved(link))
        return;
    link->generation = link->sender.generation;
    link->shaky = shaky;
    link->rtt_ms = link->sender.rtt_ms;
    core->advert_due = true;
    if (renewed)
        kbn_adverts_send_all(core, link);
}

void kbn_links_review(kbn_core *core) {
    KBN_EACH (link, core->links)
        review_link(core, *link);
}

typedef struct {
    kbn_core *core;
    kbn_outlink *link;
} sending;

static void send_envelope(void *context, const kbn_buffer *envelope) {
    const sending *to = context;
    to->core->hooks.send(to->core->hooks.context, to->link, envelope);
}

void kbn_links_send(kbn_core *core) {
    kbn_echoes echoes;
    bool urgent = false;
    const kbn_site *neighbour = NULL;
    /* Parallel links stand together, and each carries the echoes of all. */
    KBN_EACH (entry, core->links) {
        kbn_outlink *link = *entry;
        if (link->to != neighbour) {
            neighbour = link->to;
            echoes.count = 0;
            urgent = false;
            KBN_EACH (receiver, link->to->receivers)
                urgent |= kbn_hop_receiver_echo(receiver, core->now.steady_ms, &echoes);
        }
        if (!link->open)
            continue;
        bool was_full = link->sender.lanes[KBN_LANE_DATA].bytes >= KBN_OWN_QUEUE_BYTES;
        kbn_core_wake(core, kbn_hop_sender_step(&link->sender, &echoes, urgent, core->now.steady_ms,
                                                send_envelope, &(sending){core, link}));
        if (link->up != link->sender.up ||
            (was_full && link->sender.lanes[KBN_LANE_DATA].bytes < KBN_OWN_QUEUE_BYTES))
            kbn_core_wake(core, core->now.steady_ms);
    }
}

static const kbn_mesh_link *find_link_to_here(const kbn_core *core, const kbn_site *from, const char *name) {
    if (!from || !from->broker)
        return NULL;
    KBN_EACH (link, from->broker->links)
        if (strcmp(link->key.to, core->self->name) == 0 && kbn_text_equal(link->key.name, name))
            return link;
    return NULL;
}

static kbn_hop_receiver *receiver_for(kbn_site *from, const char *name) {
    KBN_EACH (receiver, from->receivers)
        if (kbn_text_equal(receiver->link, name))
            return receiver;
    KBN_APPEND(from->receivers, (kbn_hop_receiver){.link = kbn_strdup(name)});
    return &from->receivers.items[from->receivers.count - 1];
}

typedef struct {
    kbn_core *core;
    const kbn_site *from;
} receiving;

static void take_parcel(void *context, kbn_cursor parcel) {
    const receiving *at = context;
    kbn_forward_take(at->core, at->from, parcel);
}

void kbn_core_receive(kbn_core *core, const char *neighbour, const void *bytes, size_t size,
                      kbn_instant now) {
    if (!size) /* It only tries the broker's ACL. */
        return;
    core->now = now;
    kbn_site *from = kbn_site_find(core, neighbour);
    kbn_envelope envelope;
    kbn_error err;
    if (!kbn_envelope_decode(bytes, size, &envelope, &err) ||
        !(find_link_to_here(core, from, envelope.link) ||
          kbn_fail(&err, "this site's mesh file has no such link"))) {
        kbn_core_trouble(core, KBN_ROUTER_MALFORMED, 1, "dropped a message in the inbox from %.128s: %s",
                         neighbour, err.text);
        return;
    }
    if (envelope.calling)
        from->calling_until_ms = now.steady_ms + 2 * core->mesh->router.dead_after_ms;
    KBN_EACH (link, core->links)
        if ((*link)->to == from)
            kbn_hop_sender_hear(&(*link)->sender, &envelope, now.steady_ms);
    kbn_hop_receiver_take(receiver_for(from, envelope.link), &envelope, now.steady_ms, take_parcel,
                          &(receiving){core, from});
}
