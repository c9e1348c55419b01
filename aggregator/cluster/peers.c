#include "cluster/peers.h"

#include <string.h>

#include "engine/recovery.h"
#include "kbn/aggregator/secrets.h"
#include "kbn/client/api.h"

enum { EXCHANGE_EVERY_MS = 1000, SILENCE_MS = 5000 };

typedef struct {
    kbn_peer_group *group;
    char *url;
    kbn_contact *contact; /* This is NULL once the URL has turned out to be our own. */
    kbn_peer_progress progress;
    kbn_http_call *call;
    uint64_t offered_revision; /* This was our revision at the start of the last exchange. */
    uint64_t failed_revision;  /* This is the same if that exchange failed, and otherwise 0. */
    bool failing;              /* The last exchange that ended has failed. */
    int64_t due_ms;
} peer;

struct kbn_peer_group {

    kbn_contacts *contacts;
    kbn_sharer self;
    kbn_http *http;
    char *key;
    kbn_instant opened;
    KBN_ARRAY(peer *) peers;
};

kbn_peer_group *kbn_peer_group_open(uv_loop_t *loop, kbn_engine *engine, kbn_contacts *contacts) {
    kbn_peer_group *group = kbn_alloc(1, sizeof *group);
    *group = (kbn_peer_group){.contacts = contacts,
                              .self = {.engine = engine, .run = kbn_uuid_format(kbn_uuid_random())},
                              .http = kbn_http_open(loop),
                              .opened = kbn_now()};
    return group;
}

static void free_peer(peer *p) {
    kbn_http_cancel(p->call);
    kbn_contact_remove(p->group->contacts, p->contact);
    free(p->url);
    free(p);
}

static void add_urls(const kbn_urls *urls, kbn_strings *all) {
    KBN_EACH (url, *urls)
        if (!kbn_strings_has(all, url->text))
            kbn_strings_add(all, url->text);
}

static void ensure_peer(kbn_peer_group *group, const char *url) {
    KBN_EACH (known, group->peers)
        if (strcmp((*known)->url, url) == 0)
            return;
    peer *p = kbn_alloc(1, sizeof *p);
    *p = (peer){
        .group = group, .url = kbn_strdup(url), .contact = kbn_contact_add(group->contacts, KBN_PEER, url)};
    KBN_APPEND(group->peers, p);
}

void kbn_peer_group_configure(kbn_peer_group *group, const char *key) {
    const kbn_mesh *mesh = group->self.engine->mesh;
    KBN_AUTO(kbn_strings_free) kbn_strings urls = {0};
    kbn_string_set(&group->key, key);
    if (key && !mesh->aggregator.domains.count)
        add_urls(&mesh->aggregator.urls, &urls);
    for (size_t i = 0; key && i < mesh->aggregator.domains.count; i++)
        add_urls(kbn_mesh_aggregators_of(mesh, mesh->aggregator.domains.items[i]), &urls);
    for (size_t i = group->peers.count; i--;) {
        if (!kbn_strings_has(&urls, group->peers.items[i]->url)) {
            free_peer(group->peers.items[i]);
            KBN_REMOVE(group->peers, i);
        }
    }
    KBN_EACH (url, urls)
        ensure_peer(group, *url);
}

static bool take_answer(peer *p, const kbn_http_answer *answer, kbn_error *err) {
    if (answer->status == 200)
        return kbn_sharing_merge_answer(&p->group->self, &p->progress, &answer->body, kbn_now(), err);
    if (answer->status == 401)
        return kbn_fail(err, "it refuses our key; give both a peer_key_file with the same content");
    return answer->status ? kbn_api_explain(p->url, answer, err) : kbn_fail(err, "%s", answer->err.text);
}

static void on_answer(void *context, const kbn_http_answer *answer) {
    peer *p = context;
    const kbn_sharer *self = &p->group->self;
    kbn_error err;
    p->call = NULL;
    p->failing = !take_answer(p, answer, &err);
    p->failed_revision = p->failing ? p->offered_revision : 0;
    p->due_ms = kbn_steady_ms() + EXCHANGE_EVERY_MS;
    if (p->failing) {
        kbn_contact_set(p->contact, KBN_CONTACT_UNREACHABLE, err.text);
    } else if (strcmp(p->progress.run.text, self->run.text) == 0) {
        kbn_contact_remove(p->group->contacts, p->contact);
        p->contact = NULL;
        return;
    } else if (p->progress.has_more || p->progress.has_ours < p->offered_revision) {
        kbn_contact_set(p->contact, KBN_CONTACT_BEHIND, "settings are being copied");
    } else {
        kbn_contact_set(p->contact, KBN_CONTACT_UP, NULL);
    }
    p->contact->backlog = kbn_sharing_backlog(self, &p->progress);
}

static void start_exchange(peer *p) {
    const kbn_peer_group *group = p->group;
    KBN_AUTO_BUFFER question = {0};
    kbn_sharing_ask(&group->self, &p->progress, &question);
    p->offered_revision = group->self.engine->settings.shared_revision;
    KBN_AUTO_FREE char *url = kbn_format("%s/api/v1/peer?format=json", p->url);
    p->call =
        kbn_http_start(group->http, &(kbn_http_request){
                                        .url = url,
                                        .token = group->key,
                                        .ca_file = group->self.engine->mesh->aggregator.ca_file,
                                        .headers = (const char *[]){"Content-Type: application/json", NULL},
                                        .body = question.data,
                                        .body_size = question.size,
                                        .silence_ms = SILENCE_MS,
                                        .max_answer_bytes = KBN_MAX_SHARING_BYTES,
                                        .on_done = on_answer,
                                        .context = p,
                                    });
}

/* A new change is tried at once even at a peer that has failed, since it may just have come back. */
static int64_t poll_peer(peer *p, kbn_instant now) {
    const kbn_sharer *self = &p->group->self;
    if (!p->contact || p->call)
        return KBN_NEVER;
    bool urgent = p->failing ? p->offered_revision < self->engine->settings.shared_revision
                             : kbn_sharing_has_changes(self, &p->progress);
    if (!urgent && now.steady_ms < p->due_ms)
        return p->due_ms;
    start_exchange(p);
    return KBN_NEVER;
}

bool kbn_peer_group_has_shared(const kbn_peer_group *group, uint64_t revision) {
    KBN_EACH (entry, group->peers) {
        const peer *p = *entry;
        if (p->contact && p->progress.has_ours < revision && p->failed_revision < revision)
            return false;
    }
    return true;
}

static bool awaits_first_reports(const kbn_peer_group *group) {
    KBN_EACH (broker, group->self.engine->network.brokers)
        if ((*broker)->state == KBN_BROKER_UP && (*broker)->reported_wall_ms < group->opened.wall_ms)
            return true;
    return false;
}

/* After a restart we lack the newest silences, and our alerts may have ended. So we send no notifications
 * until we have the peers' settings. While a peer sends them, we also wait until the monitors have reported
 * again. */
static bool may_notify(const kbn_peer_group *group, int64_t now_ms) {
    KBN_EACH (entry, group->peers) {
        const peer *p = *entry;
        if (p->contact && !p->failing &&
            (p->contact->state == KBN_CONTACT_UNKNOWN || p->progress.has_more ||
             (p->progress.notifies && awaits_first_reports(group))))
            return now_ms >= group->opened.steady_ms + KBN_RECONNECT_GRACE_MS;
    }
    return true;
}

int64_t kbn_peer_group_poll(kbn_peer_group *group, kbn_instant now) {

    group->self.notifies = group->self.notifies || may_notify(group, now.steady_ms);
    int64_t next_ms = KBN_NEVER;
    KBN_EACH (p, group->peers) {
        int64_t due_ms = poll_peer(*p, now);
        next_ms = KBN_MIN(next_ms, due_ms);
    }
    return group->self.notifies ? next_ms
                                : KBN_MIN(next_ms, group->opened.steady_ms + KBN_RECONNECT_GRACE_MS);
}

/* Each run has a random id, so the peers agree on an order without a word about it. */
kbn_turn kbn_peer_group_turn(const kbn_peer_group *group) {
    kbn_turn turn = {0};
    KBN_EACH (entry, group->peers) {
        const peer *p = *entry;
        bool is_up = p->contact && !p->failing && p->progress.notifies;
        turn.has_peers |= p->contact != NULL;
        turn.peer_is_up |= is_up;
        turn.place += is_up && strcmp(p->progress.run.text, group->self.run.text) < 0;
    }
    return turn;
}

bool kbn_peer_group_has_key(const kbn_peer_group *group, const char *secret) {
    /* Digests are compared, so that the time taken reveals nothing of the key. */
    return group->key &&
           strcmp(kbn_secret_digest(group->key, NULL).text, kbn_secret_digest(secret, NULL).text) == 0;
}

const kbn_sharer *kbn_peer_group_sharer(const kbn_peer_group *group) {
    return &group->self;
}

void kbn_peer_group_close(kbn_peer_group *group) {
    if (!group)
        return;

    KBN_EACH (p, group->peers)
        free_peer(*p);
    kbn_http_close(group->http);
    free(group->peers.items);

    free(group->key);
    free(group);
}
