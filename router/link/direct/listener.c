#include "listener.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "kbn/base/clock.h"
#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "kbn/net/site_tls.h"
#include "kbn/net/tcp.h"

enum { ACCEPTS_PER_TURN = 8, RETRY_MS = 1000, LOG_GAP_MS = 60000, IPV6_NETWORK_BYTES = 8 };

/* A connection that somebody has dialled. */
typedef struct {
    kbn_direct_listener *listener;
    kbn_direct_connection *connection;
    kbn_address address;
    char *url;
    char *site,
        *link; /* They are known from its greeting on, or the site from a certificate that is out of date. */
} caller;

struct kbn_direct_listener {
    uv_loop_t *loop;
    kbn_direct_hooks hooks;
    const kbn_mesh *mesh;
    const kbn_mesh_broker *site;
    SSL_CTX *tls;

    char *address; /* This and the port are where it is to listen. */
    uint16_t port;
    int descriptor;
    uv_poll_t *poll; /* It is NULL while it does not listen. */
    uv_timer_t *timer;
    kbn_error failure, outdated; /* The second is about this site's certificate. */
    int64_t next_site_log_ms, next_stranger_log_ms;

    KBN_ARRAY(caller *) strangers;  /* Their handshakes still run. The oldest is first. */
    kbn_table neighbours, watchers; /* Both go by the id of the link that leads to the neighbour. */
};

static kbn_uuid id_of(const caller *each) {
    return kbn_link_id(
        &(kbn_link_key){.from = each->listener->site->name, .to = each->site, .name = each->link});
}

static void free_caller(caller *each) {
    kbn_direct_connection_close(each->connection);
    free(each->url);
    free(each->site);
    free(each->link);
    free(each);
}

static void fill_in(const kbn_direct_listener *self, kbn_uuid id, kbn_direct_incoming *incoming) {
    const caller *neighbour = kbn_table_get(&self->neighbours, &id, sizeof id);
    incoming->connection = neighbour ? neighbour->connection : NULL;
    incoming->url = neighbour ? neighbour->url : NULL;
}

/* Puts a new connection, or none, in the place of a link's former one. */
static void set_neighbour(kbn_direct_listener *self, kbn_uuid id, caller *neighbour) {
    caller *former = neighbour ? kbn_table_put(&self->neighbours, &id, sizeof id, neighbour)
                               : kbn_table_remove(&self->neighbours, &id, sizeof id);
    kbn_direct_incoming *incoming = kbn_table_get(&self->watchers, &id, sizeof id);
    if (incoming) {
        fill_in(self, id, incoming);
        incoming->refusal = (kbn_error){0};
        incoming->changed(incoming->context);
    }
    if (former)
        free_caller(former);
}

static void remove_stranger(kbn_direct_listener *self, const caller *stranger) {
    size_t at = 0;
    while (self->strangers.items[at] != stranger)
        at++;
    KBN_REMOVE(self->strangers, at);
}

static void drop(caller *each) {
    if (kbn_direct_connection_is_open(each->connection)) {
        set_neighbour(each->listener, id_of(each), NULL);
        return;
    }
    remove_stranger(each->listener, each);
    free_caller(each);
}

/* An open port is scanned all day, and that must not hide why a site of the mesh is turned away. */
static void reject(caller *each, const char *why) {
    kbn_direct_listener *self = each->listener;
    int64_t *next_log_ms = each->site ? &self->next_site_log_ms : &self->next_stranger_log_ms;
    if (kbn_steady_ms() >= *next_log_ms) {
        *next_log_ms = kbn_steady_ms() + LOG_GAP_MS;
        kbn_log_warning("dropped a connection from %s%s%s: %s", each->site ? each->site : "",
                        each->site ? " at " : "", kbn_address_format_host(&each->address).text, why);
    }
    kbn_direct_listener_count_rejection(self);
    drop(each);
}

/* ---- One caller ---- */

/* The refusal is the same whether the file has the site or not, so that it tells nothing of the mesh. */
static bool check_link(const kbn_direct_listener *self, const caller *each, kbn_error *refusal) {
    kbn_link_key key = {.from = each->site, .to = self->site->name, .name = each->link};
    return kbn_mesh_find_link(kbn_mesh_find_broker(self->mesh, each->site, NULL), &key) ||
           kbn_fail(refusal, "the mesh file of %s has no link %s", key.to, kbn_link_describe(&key).text);
}

static bool on_greeted(void *context, const char *site, kbn_greeting greeting, kbn_error *refusal) {
    caller *each = context;
    each->site = kbn_strdup(site);
    each->link = kbn_strdup(greeting.link);
    return check_link(each->listener, each, refusal);
}

/* A site dials again only when it has given up its former connection, of which this end may not have heard.
 */
static void on_opened(void *context) {
    caller *each = context;
    remove_stranger(each->listener, each);
    set_neighbour(each->listener, id_of(each), each);
}

static void on_frame(void *context, kbn_cursor frame) {
    const caller *each = context;
    const kbn_direct_hooks *hooks = &each->listener->hooks;
    hooks->frame(hooks->context, each->site, frame);
}

/* A site that only dials has no other way to tell this end why its links are down. */
static void note_outdated_certificate(caller *each, const kbn_error *why) {
    const char *site = kbn_direct_connection_outdated_site(each->connection);
    if (!site)
        return;
    kbn_string_set(&each->site, site);
    KBN_EACH (link, each->listener->site->links) {
        kbn_uuid id = kbn_link_id(&link->key);
        kbn_direct_incoming *incoming = kbn_table_get(&each->listener->watchers, &id, sizeof id);
        if (incoming && strcmp(link->key.to, site) == 0)
            incoming->refusal = *why;
    }
}

static void on_ended(void *context, kbn_direct_end end, const kbn_error *why) {
    note_outdated_certificate(context, why);
    if (end == KBN_DIRECT_REJECTED)
        reject(context, why->text);
    else
        drop(context);
}

/* ---- Accepting ---- */

/* One host can use all addresses of its IPv6 network. */
static size_t origin_bytes(const caller *each) {
    return kbn_address_is_v4(&each->address) ? sizeof each->address.host : IPV6_NETWORK_BYTES;
}

/* Returns the oldest stranger from the place that has the most, so that a flood pushes out only its own. */
static caller *choose_stranger_to_drop(const kbn_direct_listener *self) {
    size_t *counts = kbn_alloc(self->strangers.count, sizeof *counts), most = 0;
    kbn_table oldest = {0};
    for (size_t i = 0; i < self->strangers.count; i++) {
        const caller *each = self->strangers.items[i];
        size_t *count = kbn_table_get(&oldest, each->address.host, origin_bytes(each));
        if (!count)
            kbn_table_put(&oldest, each->address.host, origin_bytes(each), count = &counts[i]);
        if (++*count > counts[most])
            most = (size_t)(count - counts);
    }
    kbn_table_clear(&oldest, NULL);
    free(counts);
    return self->strangers.items[most];
}

static void admit(kbn_direct_listener *self, int descriptor, const kbn_address *address) {
    caller *each = kbn_alloc(1, sizeof *each);
    *each = (caller){.listener = self,
                     .address = *address,
                     .url = kbn_format("kbns://%s", kbn_address_format(address).text)};
    kbn_direct_connection_hooks hooks = {
        .greeted = on_greeted, .opened = on_opened, .frame = on_frame, .ended = on_ended, .context = each};
    kbn_error err;
    each->connection = kbn_direct_connection_accept(self->loop, self->tls, descriptor, hooks, &err);
    KBN_APPEND(self->strangers, each);
    if (!each->connection)
        reject(each, err.text);
    else if (self->strangers.count > KBN_SPARE_HANDSHAKES + self->site->links.count)
        reject(choose_stranger_to_drop(self), "too many handshakes run at once");
}

static void listen_again(uv_timer_t *timer);

static void on_callers(uv_poll_t *poll, int status, int events) {
    (void)events;
    kbn_direct_listener *self = poll->data;
    for (int i = 0; i < ACCEPTS_PER_TURN && status == 0; i++) {
        kbn_address address;
        int descriptor = kbn_tcp_accept(self->descriptor, &address);
        if (descriptor >= 0)
            admit(self, descriptor, &address);
        else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
            status = -errno;
        else
            return;
    }
    /* The callers stay in the kernel's queue, and polling for them now would spin. */
    if (status < 0) {
        uv_poll_stop(poll);
        kbn_timer_set(self->timer, listen_again, RETRY_MS);
    }
}

static bool start_listening(kbn_direct_listener *self) {
    if (!self->poll) {
        if ((self->descriptor = kbn_tcp_listen(self->address, self->port, &self->failure)) < 0) {
            kbn_error_prefix(&self->failure, "router_port");
            kbn_timer_set(self->timer, listen_again, RETRY_MS);
            return false;
        }
        self->poll = kbn_poll_new(self->loop, self->descriptor, self);
        kbn_log_info("listening for routers on port %u", self->port);
    }
    uv_poll_start(self->poll, UV_READABLE, on_callers);
    return true;
}

static void listen_again(uv_timer_t *timer) {
    kbn_direct_listener *self = timer->data;
    if (!start_listening(self))
        self->hooks.cannot_listen(self->hooks.context, &self->failure);
}

static void stop_listening(kbn_direct_listener *self) {
    uv_timer_stop(self->timer);
    if (!self->poll)
        return;
    kbn_handle_free(self->poll);
    close(self->descriptor);
    self->poll = NULL;
}

/* ---- Its life ---- */

kbn_direct_listener *kbn_direct_listener_new(uv_loop_t *loop, kbn_direct_hooks hooks) {
    kbn_direct_listener *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_direct_listener){.loop = loop, .hooks = hooks, .timer = kbn_timer_new(loop, self)};
    return self;
}

static void drop_all(kbn_direct_listener *self) {
    KBN_EACH (stranger, self->strangers)
        free_caller(*stranger);
    self->strangers.count = 0;
    KBN_TABLE_EACH (caller, neighbour, self->neighbours)
        drop(neighbour);
}

bool kbn_direct_listener_configure(kbn_direct_listener *self, const kbn_mesh *mesh,
                                   const kbn_mesh_broker *site, SSL_CTX *tls, kbn_error *err) {
    self->mesh = mesh;
    self->site = site;
    if (self->tls && !(site->router_port && kbn_site_tls_trusts_alike(self->tls, tls)))
        drop_all(self);
    KBN_TABLE_EACH (caller, neighbour, self->neighbours)
        if (!check_link(self, neighbour, NULL))
            drop(neighbour);
    if (tls)
        SSL_CTX_up_ref(tls);
    SSL_CTX_free(self->tls);
    self->tls = tls;
    if (tls && !kbn_site_tls_check_dates(tls, &self->outdated))
        kbn_log_warning("%s", self->outdated.text);

    if (site->router_port != self->port || !kbn_text_equal(mesh->router.listen, self->address))
        stop_listening(self);
    self->port = site->router_port;
    kbn_string_set(&self->address, mesh->router.listen);
    if (!self->port || start_listening(self))
        return true;
    *err = self->failure;
    return false;
}

void kbn_direct_listener_free(kbn_direct_listener *self) {
    if (!self)
        return;
    drop_all(self);
    stop_listening(self);
    kbn_handle_free(self->timer);
    SSL_CTX_free(self->tls);
    free(self->strangers.items);
    free(self->address);
    free(self);
}

void kbn_direct_listener_watch(kbn_direct_listener *self, kbn_uuid id, kbn_direct_incoming *incoming) {
    kbn_table_put(&self->watchers, &id, sizeof id, incoming);
    fill_in(self, id, incoming);
}

void kbn_direct_listener_unwatch(kbn_direct_listener *self, kbn_uuid id) {
    kbn_table_remove(&self->watchers, &id, sizeof id);
}

void kbn_direct_listener_hang_up(kbn_direct_listener *self, kbn_uuid id) {
    set_neighbour(self, id, NULL);
}

SSL_CTX *kbn_direct_listener_tls(const kbn_direct_listener *self) {
    return self->tls;
}

const kbn_error *kbn_direct_listener_failure(kbn_direct_listener *self) {
    if (self->port && !self->poll)
        return &self->failure;
    return self->tls && !kbn_site_tls_check_dates(self->tls, &self->outdated) ? &self->outdated : NULL;
}

void kbn_direct_listener_count_rejection(const kbn_direct_listener *self) {
    self->hooks.rejected(self->hooks.context);
}
