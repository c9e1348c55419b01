/* membership.h: whether an origin knows that a site has joined the mesh.
 *
 * A site's promise starts when its router first has a link. Until then its clients may be served by a bridge,
 * and an old command must not run again. An origin cannot tell a site that has not joined from one that it
 * has not reached yet, so it keeps the messages of both, and asks. From then on it goes by its own record,
 * because a site that has lost its folder would call itself new. */
#pragma once

typedef enum {
    KBN_MEMBER_UNKNOWN, /* The site has not said when its promise starts, and nothing is sent to it. */
    KBN_MEMBER_JOINING, /* It has, and the messages from before that are being dropped. */
    KBN_MEMBER_JOINED,
} kbn_membership;
