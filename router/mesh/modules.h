/* modules.h: what the core is made of. Only the files that implement its public headers include this:
 * core.c, commit.c, status.c and extension.c. A module calls only modules that stand before it here. */
#pragma once

#include "receive_windows.h"
#include "retained_repair.h"
#include "routing.h"

struct kbn_core {
    kbn_router_context *context;
    kbn_broker_adapter broker;
    kbn_core_hooks hooks;
    kbn_core_extension extension;

    kbn_sites sites;
    kbn_router_journal *journal;
    kbn_message_log *log;
    /* These move packets between sites. */
    kbn_router_links *links;
    kbn_link_state_db *link_state;
    kbn_routing *routing;
    kbn_forwarder forwarder;
    /* These give messages to the broker. */
    kbn_loop_guard loop_guard;
    kbn_retained_store *retained;
    kbn_deliveries *deliveries;
    /* These carry batches reliably from end to end. */
    kbn_receive_windows *receive_windows;
    kbn_send_windows *send_windows;
    kbn_backlog backlog;
    /* These take messages from the broker. */
    kbn_interest *interest;
    kbn_ingest *ingest;
    kbn_retained_repair retained_repair;

    kbn_receipt_token broker_token; /* of the latest message from the broker */
    int64_t next_checkpoint_ms;
};

/* Gives each record of the journal to the module that wrote it. It is in commit.c, beside the writing. */
bool kbn_core_load_journal(kbn_core *core, kbn_error *err);
