/* traceroute.h: the IP hops of one link's path and its MTU, as a monitor found them, and what they say about
 * where a fault lies. No clock or I/O. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/base/binary.h"
#include "kbn/model/document.h"

enum { KBN_MAX_IP_HOPS = 32, KBN_MIN_PATH_MTU = 68, KBN_MAX_PATH_MTU = 65535, KBN_NOT_MEASURED = -1 };

/* IPv4 is held as ::ffff:a.b.c.d. A zeroed address stands for none. */
typedef struct {
    uint8_t bytes[16];
} kbn_ip;

typedef struct {
    char text[46];
} kbn_ip_text;

bool kbn_ip_is_set(const kbn_ip *ip);
bool kbn_ip_equal(const kbn_ip *a, const kbn_ip *b);
/* Reads a numeric address of either family. */
bool kbn_ip_parse(const char *text, kbn_ip *ip);
/* Writes "*" for no address, as traceroute(8) does. */
kbn_ip_text kbn_ip_format(const kbn_ip *ip);

typedef struct {
    kbn_ip address; /* It is zeroed if the hop does not answer. */
    int32_t rtt_us; /* This and the next may be KBN_NOT_MEASURED. */
    /* This is in thousandths of a percent, and counts only loss that goes on to the end of the path. */
    int32_t loss;
    bool is_balanced; /* Several routers take turns here, and `address` is one of them. */
} kbn_ip_hop;

/* Hops are numbered from 1. The last is the far end, unless the path is cut. */
typedef struct {
    int64_t wall_ms;
    kbn_ip_hop *hops;       /* The array belongs to whatever holds this struct. */
    uint8_t hop_count;      /* It is 0 if only the MTU is known. */
    bool is_cut;            /* The far end does not answer. One silent hop then follows the last that does. */
    bool has_black_hole;    /* Packets above `mtu` vanish, and no ICMP says so. */
    uint8_t black_hole_hop; /* They do not reach this hop. It is 0 if that is not known. */
    uint16_t mtu;           /* It is 0 if it is not known. */
} kbn_traceroute;

/* Returns a copy that holds its own hops. The caller frees it with free(). */
KBN_NONNULL kbn_traceroute *kbn_traceroute_copy(const kbn_traceroute *traceroute);

/* These write and read the stored form. A decoded traceroute keeps its hops in `room`. */
void kbn_traceroute_encode(const kbn_traceroute *traceroute, kbn_buffer *out);
kbn_traceroute kbn_traceroute_decode(kbn_cursor *in, kbn_ip_hop room[KBN_MAX_IP_HOPS]);

/* Appends the <traceroute> of a report. */
void kbn_traceroute_write(const kbn_traceroute *traceroute, kbn_buffer *out);

/* Returns the number of the first hop at which two paths that are not cut differ, or 0 if they are the same.
 * A hop that is silent or balanced in either is no difference. */
size_t kbn_traceroute_first_change(const kbn_traceroute *before, const kbn_traceroute *now);

/* These are in the order of their gravity. The values are stored, so they must not be renumbered. */
typedef enum {
    KBN_PATH_SOUND,
    KBN_PATH_BLACK_HOLE,
    KBN_PATH_SLOW,
    KBN_PATH_LOSSY,
    KBN_PATH_CUT,
    KBN_PATH_FAULT_COUNT
} kbn_path_fault_kind;
extern const char *const kbn_path_fault_names[KBN_PATH_FAULT_COUNT];

/* The fault lies after `last_good`, and at `first_bad` or before it. */
typedef struct {
    kbn_path_fault_kind kind;
    uint8_t hop;      /* This is the number of the first bad hop. */
    bool is_far_end;  /* That hop is the far host itself, so every router before it is sound. */
    kbn_ip first_bad; /* It is zeroed if that hop has never answered. */
    kbn_ip last_good; /* It is zeroed if no hop before the fault answers. */
    int32_t amount;   /* This is the added delay in microseconds, the loss as in a hop, or the MTU. */
} kbn_path_fault;

/* Finds the gravest fault of a path. `usual` is the same link while it was sound, and `whole` is the latest
 * traceroute that was not cut. Either may be NULL, and delay is then no fault, or a cut has no address. */
kbn_path_fault kbn_traceroute_find_fault(const kbn_traceroute *now, const kbn_traceroute *usual,
                                         const kbn_traceroute *whole);
/* Finds the hop that adds most to the round trip, if that is notable. It is for a path without a past. */
kbn_path_fault kbn_traceroute_find_longest_step(const kbn_traceroute *now);

typedef struct {
    char text[256];
} kbn_path_sentence;

/* Says where the fault is, as in "10% of the packets are lost at hop 3 (192.0.2.9), after 192.0.2.5". */
kbn_path_sentence kbn_path_fault_describe(const kbn_path_fault *fault);
/* Says how a path has changed, as in "hop 2 is 192.0.2.9, and was 192.0.2.5". */
kbn_path_sentence kbn_traceroute_describe_change(const kbn_traceroute *before, const kbn_traceroute *now);

/* Appends a <traceroute> with its <hop>s to a document, and returns it. `fault` marks its hop, and may be
 * NULL. */
xmlNode *kbn_traceroute_describe(const kbn_traceroute *traceroute, const kbn_path_fault *fault,
                                 xmlNode *parent);
/* Sets `fault`, `summary` and the fault's place on an element, unless the path is sound. */
void kbn_path_fault_set_attributes(const kbn_path_fault *fault, xmlNode *element);
