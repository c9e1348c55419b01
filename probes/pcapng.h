/* pcapng.h: reads pcapng files. libpcap refuses one whose interfaces differ in link type or snapshot length,
 * which is what merging captures, or capturing on several interfaces, gives. */
#pragma once

#include <stdio.h>

#include "kbn/probes/tcp_flows.h"

enum { KBN_MAX_PCAPNG_BLOCK = 16 << 20, KBN_MAX_PCAPNG_INTERFACES = 65536 };

/* Adds the file's packets to `flows`. On failure, those before the damage were added. */
bool kbn_pcapng_read(FILE *file, kbn_tcp_flows *flows, kbn_error *err);
