/* modules.h: what the core is made of. Only the files that implement its public headers include this:
 * core.c, commit.c, status.c and extension.c. A module calls only modules that stand before it here. */
#pragma once

#include "age_clock.h"
#include "retained_audit.h"
#include "routing.h"
#include "site_states.h"
#include "tracer.h"

struct kbn_core {
    kbn_router_context *context;
    kbn_broker_adapter broker;
    kbn_core_hooks hooks;
    kbn_core_extension extension;

    kbn_sites sites;
    kbn_router_journal *journal;
    kbn_log_identity identity;
    kbn_message_log *log;
    kbn_retained_store retained;
    kbn_retained_sharing retained_sharing;
    kbn_flow_counts flow_counts;
    /* These move packets between sites. */
    kbn_router_links *links;
    kbn_link_state_db *link_state;
    kbn_routing *routing;
    kbn_displacement displacement;
    kbn_site_states site_states;
    kbn_flow_guard flow_guard;
    kbn_forwarder forwarder;
    /* These take batches from other sites, and give their messages to the broker. */
    kbn_arrivals *arrivals;
    kbn_receive_windows *receive_windows;
    kbn_loop_guard *loop_guard;
    kbn_admission admission;
    kbn_transactions *transactions;
    kbn_deliveries *deliveries;
    /* These take messages from the broker, and send them to other sites. */
    kbn_new_flows new_flows;
    kbn_send_windows *send_windows;
    kbn_receipts *receipts;
    kbn_backlog *backlog;
    kbn_interest *interest;
    kbn_ingest *ingest;
    kbn_retained_scan *retained_scan;
    kbn_retained_repair retained_repair;
    kbn_retained_audit retained_audit;
    kbn_mesh_tracer *tracer;

    kbn_ack_token received_token, acked_token;
    uint64_t reviewed_revision; /* of the adverts, when the new flows were last held to them */
    bool finishing, log_failing;
    /* commit.c keeps these. */
    kbn_clock_reading saved_clock;
    uint64_t saved_log_end;
    int64_t next_checkpoint_ms;
    kbn_spool_status log_seen, journal_seen;
};

/* These two are in commit.c. The first gives each record of the journal to the module that wrote it, and
 * begins a new run. The second reports what the spools have found since it was last called. */
bool kbn_core_recover(kbn_core *core, kbn_error *err);
void kbn_core_check_spools(kbn_core *core);
/* This is in status.c. It sets the gauges of what is wrong with the broker or the site. */
void kbn_core_review_conditions(kbn_core *core);
