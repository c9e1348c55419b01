/* advert.h: a link-state advertisement, in which a router tells all others which of its links work.
 * docs/router-formats.md has the bytes. A decoded advert points into its input. */
#pragma once

#include "kbn/model/link.h"

enum { KBN_MAX_ADVERT_BYTES = 64 << 10, KBN_MAX_DISPLACED_LOADS = 100 };

typedef struct {
    const char *to;
    const char *name; /* of a parallel link, or NULL */
    kbn_uuid id;      /* It is not sent, since it follows from the names. */
    uint32_t rtt_ms;
    uint64_t generation; /* It changes whenever the link may have lost a frame. */
    bool held_down;      /* The link has only just come back, so routes avoid it. */
    bool standby;
    uint32_t late_ms;          /* An ack has lately been overdue for this long; or 0. */
    uint32_t full_bytes_per_s; /* its capacity, while its load would not fit; or 0 */
} kbn_advert_link;

/* What an origin keeps off a link because that is full. */
typedef struct {
    uint64_t link; /* as by kbn_advert_link_hash() */
    uint32_t bytes_per_s;
} kbn_displaced_load;
typedef KBN_ARRAY(kbn_displaced_load) kbn_displaced_loads;

/* Zeroed means that the site has not been heard of. */
typedef struct {
    const char *site;
    uint64_t version;     /* A higher one replaces a lower. */
    uint64_t state_id;    /* A new one tells that the site has lost some of its state, and needs it again. */
    uint64_t mesh_hash;   /* of its mesh file's digest */
    uint64_t rights_hash; /* as by kbn_flows_rights_hash() */
    bool watch_only;
    bool broker_down;    /* Its router cannot give its broker any messages now. */
    bool checks_transit; /* It holds what passes through it to its own flows. */
    KBN_ARRAY(kbn_advert_link) links;
    KBN_ARRAY(uint64_t) bridges; /* the hashed names of its broker's own bridges */
    kbn_displaced_loads displaced;
} kbn_advert;

/* Both work on a whole packet, which starts with its kind. The caller frees `advert`, also after a failure.
 */
void kbn_advert_encode(const kbn_advert *advert, kbn_buffer *out);
bool kbn_advert_decode(kbn_cursor in, kbn_advert *advert);
void kbn_advert_free(kbn_advert *advert);

/* Returns the working link with this id, or NULL. */
const kbn_advert_link *kbn_advert_find_link(const kbn_advert *advert, kbn_uuid id);
uint64_t kbn_advert_link_hash(kbn_uuid id);
