#include "cluster/pair.h"

#include <string.h>

#include "engine/recovery.h"
#include "kbn/aggregator/secrets.h"
#include "kbn/client/api.h"

enum { EXCHANGE_EVERY_MS = 1000, SILENCE_MS = 5000, LONGEST_WAIT_MS = 2000 };

typedef struct {
    kbn_pair *all;
    char *url;
    kbn_contact *contact; /* NULL once the URL has turned out to be our own */
    kbn_peer_progress progress;
    kbn_http_call *call;
    uint64_t tried;  /* our revision at the start of the last exchange */
    uint64_t missed; /* the same, if that has failed */
    bool failing;    /* the last exchange that ended has failed */
    int64_t due_ms;
} peer;

typedef struct {
    kbn_done *done;
    void *context;
    uint64_t revision;
    int64_t deadline_ms;
} waiter;

struct kbn_pair {
    kbn_aggregator *aggregator;
    kbn_contacts *contacts;
    kbn_sharer self;
    kbn_http *http;
    char *key;
    kbn_instant opened;
    KBN_ARRAY(peer *) list;
    KBN_ARRAY(waiter) waiters;
};

kbn_pair *kbn_pair_open(uv_loop_t *loop, kbn_aggregator *aggregator, kbn_contacts *contacts) {
    kbn_pair *pair = kbn_alloc(1, sizeof *pair);
    *pair = (kbn_pair){aggregator,
                       contacts,
                       {kbn_aggregator_engine(aggregator), .run = kbn_uuid_format(kbn_uuid_random())},
                       kbn_http_open(loop),
                       .opened = kbn_now()};
    return pair;
}

static void free_peer(peer *p) {
    kbn_http_cancel(p->call);
    kbn_contact_remove(p->all->contacts, p->contact);
    free(p->url);
    free(p);
}

static void add_urls(const kbn_urls *urls, kbn_strings *all) {
    KBN_EACH (url, *urls)
        if (!kbn_strings_has(all, url->text))
            kbn_strings_add(all, url->text);
}

static void need_peer(kbn_pair *pair, const char *url) {
    KBN_EACH (known, pair->list)
        if (strcmp((*known)->url, url) == 0)
            return;
    peer *p = kbn_alloc(1, sizeof *p);
    *p = (peer){pair, kbn_strdup(url), .contact = kbn_contact_add(pair->contacts, KBN_PEER, url)};
    KBN_APPEND(pair->list, p);
}

void kbn_pair_configure(kbn_pair *pair, const char *key) {
    const kbn_mesh *mesh = pair->self.engine->mesh;
    KBN_AUTO(kbn_strings_free) kbn_strings urls = {0};
    kbn_string_set(&pair->key, key);
    if (key && !mesh->aggregator.domains.count)
        add_urls(&mesh->aggregator.urls, &urls);
    for (size_t i = 0; key && i < mesh->aggregator.domains.count; i++)
        add_urls(kbn_mesh_aggregators_of(mesh, mesh->aggregator.domains.items[i]), &urls);
    for (size_t i = pair->list.count; i--;) {
        if (!kbn_strings_has(&urls, pair->list.items[i]->url)) {
            free_peer(pair->list.items[i]);
            KBN_REMOVE(pair->list, i);
        }
    }
    KBN_EACH (url, urls)
        need_peer(pair, *url);
}

static bool take_answer(peer *p, const kbn_http_answer *answer, kbn_error *err) {
    if (answer->status == 200)
        return kbn_sharing_take_answer(&p->all->self, &p->progress, &answer->body, kbn_now(), err);
    if (answer->status == 401)
        return kbn_fail(err, "it refuses our key; give both a peer_key_file with the same content");
    return answer->status ? kbn_api_explain(p->url, answer, err) : kbn_fail(err, "%s", answer->err.text);
}

static void on_answer(void *context, const kbn_http_answer *answer) {
    peer *p = context;
    const kbn_sharer *self = &p->all->self;
    kbn_error err;
    p->call = NULL;
    p->failing = !take_answer(p, answer, &err);
    p->missed = p->failing ? p->tried : 0;
    p->due_ms = kbn_steady_ms() + EXCHANGE_EVERY_MS;
    if (p->failing) {
        kbn_contact_set(p->contact, KBN_CONTACT_UNREACHABLE, err.text);
    } else if (strcmp(p->progress.run.text, self->run.text) == 0) {
        kbn_contact_remove(p->all->contacts, p->contact);
        p->contact = NULL;
        return;
    } else if (p->progress.has_more || p->progress.has_ours < p->tried) {
        kbn_contact_set(p->contact, KBN_CONTACT_BEHIND, "settings are being copied");
    } else {
        kbn_contact_set(p->contact, KBN_CONTACT_UP, NULL);
    }
    p->contact->backlog = kbn_sharing_backlog(self, &p->progress);
}

static void exchange(peer *p) {
    const kbn_pair *pair = p->all;
    KBN_AUTO_BUFFER question = {0};
    kbn_sharing_ask(&pair->self, &p->progress, &question);
    p->tried = pair->self.engine->settings.shared_revision;
    KBN_AUTO_FREE char *url = kbn_format("%s/api/v1/peer?format=json", p->url);
    p->call =
        kbn_http_start(pair->http, &(kbn_http_request){
                                       .url = url,
                                       .token = pair->key,
                                       .ca_file = pair->self.engine->mesh->aggregator.ca_file,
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
static int64_t look_at(peer *p, kbn_instant now) {
    const kbn_sharer *self = &p->all->self;
    if (!p->contact || p->call)
        return KBN_NEVER;
    bool urgent = p->failing ? p->tried < self->engine->settings.shared_revision
                             : kbn_sharing_has_news(self, &p->progress);
    if (!urgent && now.steady_ms < p->due_ms)
        return p->due_ms;
    exchange(p);
    return KBN_NEVER;
}

static bool is_awaited(const kbn_pair *pair, uint64_t revision) {
    KBN_EACH (entry, pair->list) {
        const peer *p = *entry;
        if (p->contact && p->progress.has_ours < revision && p->missed < revision)
            return true;
    }
    return false;
}

static void release(kbn_pair *pair, int64_t now_ms) {
    size_t kept = 0;
    KBN_EACH (each, pair->waiters) {
        if (now_ms < each->deadline_ms && is_awaited(pair, each->revision))
            pair->waiters.items[kept++] = *each;
        else
            kbn_aggregator_when_stored(pair->aggregator, each->done, each->context);
    }
    pair->waiters.count = kept;
}

void kbn_pair_when_shared(kbn_pair *pair, kbn_done *done, void *context) {
    KBN_APPEND(pair->waiters, (waiter){done, context, pair->self.engine->settings.shared_revision,
                                       kbn_steady_ms() + LONGEST_WAIT_MS});
}

static bool knows_only_the_past(const kbn_pair *pair) {
    KBN_EACH (broker, pair->self.engine->network.brokers)
        if ((*broker)->state == KBN_BROKER_UP && (*broker)->reported_wall_ms < pair->opened.wall_ms)
            return true;
    return false;
}

/* After an absence we lack the new silences, and our alerts may have ended. So at first we keep quiet until
 * we have the settings, and while a peer tells the receivers, also until the monitors have found us again. */
static bool may_notify(const kbn_pair *pair, int64_t now_ms) {
    KBN_EACH (entry, pair->list) {
        const peer *p = *entry;
        if (p->contact && !p->failing &&
            (p->contact->state == KBN_CONTACT_UNKNOWN || p->progress.has_more ||
             (p->progress.notifies && knows_only_the_past(pair))))
            return now_ms >= pair->opened.steady_ms + KBN_RECONNECT_GRACE_MS;
    }
    return true;
}

int64_t kbn_pair_look(kbn_pair *pair, kbn_instant now) {
    release(pair, now.steady_ms);
    pair->self.notifies = pair->self.notifies || may_notify(pair, now.steady_ms);
    int64_t next_ms = pair->waiters.count ? pair->waiters.items[0].deadline_ms : KBN_NEVER;
    KBN_EACH (p, pair->list) {
        int64_t due_ms = look_at(*p, now);
        next_ms = KBN_MIN(next_ms, due_ms);
    }
    return pair->self.notifies ? next_ms : KBN_MIN(next_ms, pair->opened.steady_ms + KBN_RECONNECT_GRACE_MS);
}

bool kbn_pair_has_key(const kbn_pair *pair, const char *secret) {
    /* The time that comparing digests takes tells nothing of the key. */
    return pair->key &&
           strcmp(kbn_secret_digest(pair->key, NULL).text, kbn_secret_digest(secret, NULL).text) == 0;
}

const kbn_sharer *kbn_pair_sharer(const kbn_pair *pair) {
    return &pair->self;
}

void kbn_pair_close(kbn_pair *pair) {
    if (!pair)
        return;
    release(pair, KBN_NEVER);
    KBN_EACH (p, pair->list)
        free_peer(*p);
    kbn_http_close(pair->http);
    free(pair->list.items);
    free(pair->waiters.items);
    free(pair->key);
    free(pair);
}
