/* advert.h: a link-state advertisement, in which a router tells all others which of its links work.
 * docs/router-formats.md has the bytes. A decoded advert points into its input. */
#pragma once

#include "kbn/model/link.h"

enum { KBN_MAX_ADVERT_BYTES = 64 << 10 };

typedef struct {
    const char *to;
    const char *name; /* of a parallel link, or NULL */
    kbn_uuid id;      /* It is not sent, since it follows from the names. */
    uint32_t rtt_ms;
    uint64_t generation; /* It changes whenever the link may have lost a frame. */
    bool held_down;      /* The link has only just come back, so routes avoid it. */
    bool standby;
} kbn_advert_link;

/* Zeroed means that the site has not been heard of. */
typedef struct {
    const char *site;
    uint64_t version;   /* A higher one replaces a lower. */
    uint64_t state_id;  /* A new one tells that the site has lost some of its state, and needs it again. */
    uint64_t mesh_hash; /* of its mesh file's digest */
    bool watch_only;
    bool broker_down; /* Its router cannot give its broker any messages now. */
    KBN_ARRAY(kbn_advert_link) links;
    KBN_ARRAY(uint64_t) bridges; /* the hashed names of its broker's own bridges */
} kbn_advert;

/* Both work on a whole packet, which starts with its kind. The caller frees `advert`, also after a failure.
 */
void kbn_advert_encode(const kbn_advert *advert, kbn_buffer *out);
bool kbn_advert_decode(kbn_cursor in, kbn_advert *advert);
void kbn_advert_free(kbn_advert *advert);
