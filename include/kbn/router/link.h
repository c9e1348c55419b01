/* link.h: how frames reach a neighbour's router.
 *
 * A transport for each way of reaching a neighbour implements kbn_link_ops. One instance serves one link that
 * starts at this site. A frame is opaque bytes to it, and it knows nothing of messages. It may lose frames:
 * the mesh core numbers them, and finds that out by itself. */
#pragma once

#include "kbn/model/mesh.h"

typedef struct {
    /* Connects as `link` says, at the start and after each reload. A standby link that is not `enabled` has
     * no connection. A connection whose settings are unchanged stays up. It borrows `mesh` and `link` until
     * the next call. */
    void (*configure)(void *self, const kbn_mesh *mesh, const kbn_mesh_link *link, bool enabled);
    /* How many frames the core may send ahead of the neighbour's acks. More could overflow a queue on the
     * way. */
    size_t (*max_in_flight)(const void *self);
    /* Queues a copy of the frame. False if it cannot, and then the frame is lost. */
    bool (*send)(void *self, kbn_cursor frame);
    /* Writes what is queued. */
    void (*flush)(void *self);
    /* Drops the connection, if there is one, and tries the link's next URL. `why` goes to the log. */
    void (*reconnect)(void *self, const char *why);
    /* The URL that it is connected to, or NULL. */
    const char *(*url)(const void *self);
    /* Why it has no connection of its own; or NULL if it has one, or has not tried. The fault is
     * KBN_FAULT_DENIED if a login or a certificate is refused. */
    const kbn_error *(*failure)(const void *self);
    /* Frees the transport. No event follows. */
    void (*close)(void *self);
} kbn_link_ops;

typedef struct {
    const kbn_link_ops *ops;
    void *self;
} kbn_link_transport;

/* An event can come from the event loop, and from within configure(), flush() and reconnect(). */
typedef struct {
    /* The link's frames take another connection from now on, and those under way may be lost. */
    void (*connection_changed)(void *context, const kbn_link_key *link);
    /* A frame has come from the router of `neighbour`. It is good only during the call. */
    void (*frame)(void *context, const char *neighbour, kbn_cursor frame);
    /* It has failed on the last of its URLs, or has left that, and will start with the first again. This may
     * be NULL. */
    void (*exhausted)(void *context, const kbn_link_key *link);
    void *context;
} kbn_link_events;

/* ---- Topics, for transports that go through brokers ---- */

/* Appends the link's inbox topic, kbn/in/FROM. Its frames are published there, on the broker at its far end.
 */
void kbn_inbox_topic(const kbn_link_key *link, kbn_buffer *out);
/* Appends kbn/out/TO[/LINK]: where they wait on the broker at its start, while the far one is out of reach.
 */
void kbn_outbox_topic(const kbn_link_key *link, kbn_buffer *out);

typedef struct {
    char text[3 * (KBN_MAX_NAME + 1) + 1];
} kbn_inbox_name;

/* Returns the FROM of an inbox topic, which is the name of the site that has sent the frame. */
kbn_inbox_name kbn_inbox_sender(const char *topic);
