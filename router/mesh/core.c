/* Builds the core from its modules, passes each event to the module that it concerns, and orders a step. */
#include <string.h>

#include "modules.h"

enum { MAX_SLEEP_MS = 1000 };

/* ---- Packets, on their way up ---- */

static void deliver_packet(void *context, kbn_site *origin, const kbn_packet *packet) {
    kbn_core *core = context;
    if (packet->kind == KBN_PACKET_DATA)
        kbn_receive_windows_take(core->receive_windows, origin, packet);
    else if (packet->kind == KBN_PACKET_ACK)
        kbn_send_windows_take_ack(core->send_windows, origin, packet);
    else if (packet->kind == KBN_PACKET_DIGEST || packet->kind == KBN_PACKET_DIGEST_ANSWER)
        kbn_retained_audit_take(&core->retained_audit, origin, packet);
    else if (packet->kind == KBN_PACKET_TRACER_ANSWER)
        kbn_mesh_tracer_take_answer(core->tracer, origin, packet);
    else if (core->extension.on_packet)
        core->extension.on_packet(core->extension.context, origin, packet);
}

static void take_packet(void *context, const kbn_site *neighbour, kbn_cursor packet) {
    kbn_core *core = context;
    kbn_cursor rest = packet;
    uint64_t kind = kbn_get_uint(&rest);
    if (kind == KBN_PACKET_ADVERT) {
        kbn_link_state_db_take(core->link_state, neighbour, packet);
    } else if (kind == KBN_PACKET_TRACER) {
        kbn_mesh_tracer_take(core->tracer, neighbour, rest, kbn_deliveries_is_connected(core->deliveries));
    } else if (kind < KBN_PACKET_KIND_COUNT) {
        kbn_forwarder_take(&core->forwarder, neighbour, (kbn_packet_kind)kind, rest);
    }
}

/* ---- Its life ---- */

static void add_network_modules(kbn_core *core) {
    core->links = kbn_router_links_new(core->context, &core->sites, core->hooks);
    core->link_state = kbn_link_state_db_new(core->context, &core->sites, core->links);
    core->routing = kbn_routing_new(core->context, &core->sites, core->links, core->link_state, core->hooks);
    core->displacement = (kbn_displacement){.context = core->context, .sites = &core->sites};
    core->site_states = (kbn_site_states){
        .context = core->context, .sites = &core->sites, .journal = core->journal, .broker = core->broker};
    core->flow_guard = (kbn_flow_guard){.context = core->context,
                                        .sites = &core->sites,
                                        .retained = &core->retained,
                                        .sharing = &core->retained_sharing};
    core->forwarder = (kbn_forwarder){.context = core->context,
                                      .sites = &core->sites,
                                      .links = core->links,
                                      .guard = &core->flow_guard,
                                      .deliver = deliver_packet,
                                      .deliver_context = core};
}

static void add_receiving_modules(kbn_core *core) {
    core->arrivals = kbn_arrivals_new(core->context);
    core->receive_windows =
        kbn_receive_windows_new((kbn_receive_windows_options){.context = core->context,
                                                              .sites = &core->sites,
                                                              .journal = core->journal,
                                                              .identity = &core->identity,
                                                              .forwarder = &core->forwarder,
                                                              .arrivals = core->arrivals});
    core->loop_guard = kbn_loop_guard_new(core->context);
    core->admission = (kbn_admission){.context = core->context,
                                      .sites = &core->sites,
                                      .counts = &core->flow_counts,
                                      .sharing = &core->retained_sharing,
                                      .windows = core->receive_windows,
                                      .hooks = &core->hooks,
                                      .extension = &core->extension};
    core->transactions = kbn_transactions_new(core->context, &core->sites, core->journal, core->broker);
    core->deliveries = kbn_deliveries_new((kbn_deliveries_options){.context = core->context,
                                                                   .sites = &core->sites,
                                                                   .journal = core->journal,
                                                                   .identity = &core->identity,
                                                                   .arrivals = core->arrivals,
                                                                   .windows = core->receive_windows,
                                                                   .transactions = core->transactions,
                                                                   .retained = &core->retained,
                                                                   .loop_guard = core->loop_guard,
                                                                   .broker = core->broker,
                                                                   .hooks = &core->hooks,
                                                                   .admission = &core->admission});
}

static void add_sending_modules(kbn_core *core) {
    core->new_flows =
        (kbn_new_flows){.context = core->context, .sites = &core->sites, .journal = core->journal};
    core->send_windows = kbn_send_windows_new((kbn_send_windows_options){.context = core->context,
                                                                         .sites = &core->sites,
                                                                         .journal = core->journal,
                                                                         .log = core->log,
                                                                         .identity = &core->identity,
                                                                         .forwarder = &core->forwarder,
                                                                         .arrivals = core->arrivals,
                                                                         .displacement = &core->displacement,
                                                                         .new_flows = &core->new_flows,
                                                                         .extension = &core->extension});
    core->receipts = kbn_receipts_new(core->context, core->journal);
    core->backlog = kbn_backlog_new((kbn_backlog_options){.context = core->context,
                                                          .sites = &core->sites,
                                                          .log = core->log,
                                                          .windows = core->send_windows,
                                                          .receipts = core->receipts});
    core->interest = kbn_interest_new(core->context, &core->sites, core->journal, core->broker);
    core->ingest = kbn_ingest_new((kbn_ingest_options){.context = core->context,
                                                       .sites = &core->sites,
                                                       .interest = core->interest,
                                                       .new_flows = &core->new_flows,
                                                       .counts = &core->flow_counts,
                                                       .retained = &core->retained,
                                                       .loop_guard = core->loop_guard,
                                                       .log = core->log,
                                                       .receipts = core->receipts,
                                                       .backlog = core->backlog,
                                                       .hooks = &core->hooks,
                                                       .extension = &core->extension});
    core->retained_scan = kbn_retained_scan_new((kbn_retained_scan_options){.context = core->context,
                                                                            .journal = core->journal,
                                                                            .identity = &core->identity,
                                                                            .store = &core->retained,
                                                                            .interest = core->interest,
                                                                            .ingest = core->ingest,
                                                                            .broker = core->broker});
    core->retained_repair = (kbn_retained_repair){.context = core->context,
                                                  .sites = &core->sites,
                                                  .store = &core->retained,
                                                  .scan = core->retained_scan,
                                                  .interest = core->interest,
                                                  .ingest = core->ingest,
                                                  .deliveries = core->deliveries,
                                                  .backlog = core->backlog,
                                                  .windows = core->send_windows,
                                                  .received = core->receive_windows,
                                                  .sharing = &core->retained_sharing};
    core->retained_audit =
        (kbn_retained_audit){.repair = &core->retained_repair, .forwarder = &core->forwarder};
    core->tracer = kbn_mesh_tracer_new((kbn_mesh_tracer_options){
        .forwarder = &core->forwarder, .windows = core->send_windows, .hooks = &core->hooks});
}

kbn_core *kbn_core_new(const kbn_core_options *options) {
    kbn_core *core = kbn_alloc(1, sizeof *core);
    *core = (kbn_core){.context = options->context, .broker = options->broker, .hooks = options->hooks};
    kbn_sites_init(&core->sites, core->context, options->site);
    core->journal = kbn_router_journal_new(options->journal);
    core->identity = (kbn_log_identity){
        .context = core->context, .journal = core->journal, .site = core->sites.self->name};
    core->log = kbn_message_log_new(&core->sites, options->log);
    kbn_retained_store_init(&core->retained, core->context, &core->sites, core->journal);
    core->retained_sharing.sites = &core->sites;
    add_network_modules(core);
    add_receiving_modules(core);
    add_sending_modules(core);
    return core;
}

void kbn_core_free(kbn_core *core) {
    if (!core)
        return;
    kbn_mesh_tracer_free(core->tracer);
    kbn_retained_audit_free(&core->retained_audit);
    kbn_retained_repair_free(&core->retained_repair);
    kbn_retained_scan_free(core->retained_scan);
    kbn_ingest_free(core->ingest);
    kbn_interest_free(core->interest);
    kbn_backlog_free(core->backlog);
    kbn_receipts_free(core->receipts);
    kbn_send_windows_free(core->send_windows);
    kbn_new_flows_free(&core->new_flows);
    kbn_deliveries_free(core->deliveries);
    kbn_transactions_free(core->transactions);
    kbn_admission_free(&core->admission);
    kbn_loop_guard_free(core->loop_guard);
    kbn_receive_windows_free(core->receive_windows);
    kbn_arrivals_free(core->arrivals);
    kbn_flow_guard_free(&core->flow_guard);
    kbn_site_states_free(&core->site_states);
    kbn_displacement_free(&core->displacement);
    kbn_routing_free(core->routing);
    kbn_link_state_db_free(core->link_state);
    kbn_router_links_free(core->links);
    kbn_flow_counts_free(&core->flow_counts);
    kbn_retained_sharing_free(&core->retained_sharing);
    kbn_retained_store_free(&core->retained);
    kbn_message_log_free(core->log);
    kbn_log_identity_free(&core->identity);
    kbn_router_journal_free(core->journal);
    kbn_sites_free(&core->sites);
    free(core);
}

static void plan_routes(kbn_core *core) {
    kbn_site_list rerouted = {0};
    kbn_displacement_note_routes(&core->displacement);
    kbn_routing_plan(core->routing, &rerouted);
    kbn_loop_guard_set_rtt(core->loop_guard, kbn_routing_longest_rtt_ms(core->routing));
    KBN_EACH (site, rerouted)
        kbn_send_windows_rewind(core->send_windows, *site);
    if (core->extension.on_routes)
        core->extension.on_routes(core->extension.context, &rerouted);
    free(rerouted.items);
}

void kbn_core_configure(kbn_core *core) {
    /* The open batch may have a slot for a site that is about to go. */
    kbn_ingest_flush(core->ingest);
    kbn_message_log_configure(core->log, (size_t)core->context->mesh->router.log_bytes);
    kbn_sites_configure(&core->sites);
    kbn_retained_store_configure(&core->retained);
    kbn_flow_counts_configure(&core->flow_counts, core->context->mesh);
    kbn_flow_guard_configure(&core->flow_guard, kbn_message_log_end(core->log));
    kbn_new_flows_configure(&core->new_flows);
    kbn_send_windows_configure(core->send_windows);
    kbn_backlog_drop_removed_sites(core->backlog);
    /* A flow can gain topics without a new filter, as when it loses an exception. */
    if (kbn_interest_configure(core->interest))
        kbn_retained_scan_request(core->retained_scan);
    kbn_router_links_configure(core->links);
    kbn_link_state_db_configure(core->link_state);
    plan_routes(core);
}

bool kbn_core_start(kbn_core *core, kbn_error *err) {
    if (!kbn_message_log_check_version(core->log, err) || !kbn_core_recover(core, err))
        return false;
    kbn_core_configure(core);
    kbn_backlog_recover(core->backlog);
    int read_error = kbn_message_log_status(core->log).read_error;
    if (read_error)
        return kbn_fail(err, "its log cannot be read: %s", strerror(read_error));
    kbn_core_check_spools(core);
    return true;
}

static void review_links(kbn_core *core) {
    bool has_news = kbn_router_links_review(core->links);
    has_news |= kbn_displacement_review(&core->displacement);
    if (has_news)
        kbn_link_state_db_invalidate(core->link_state);
    kbn_link_state_db_step(core->link_state,
                           (kbn_own_state){.state_id = core->identity.state_id,
                                           .broker_down = !kbn_deliveries_is_connected(core->deliveries),
                                           .displaced = &core->displacement.loads});
}

static void review_new_flows(kbn_core *core) {
    uint64_t revision = kbn_link_state_db_revision(core->link_state);
    if (!core->new_flows.has_changes || revision == core->reviewed_revision)
        return;
    core->reviewed_revision = revision;
    kbn_ingest_flush(core->ingest);
    kbn_new_flows_review(&core->new_flows, kbn_message_log_end(core->log));
}

/* The order matters: routes follow from links, and each later stage may queue packets for the last. */
int64_t kbn_core_step(kbn_core *core) {
    core->context->wake_ms = core->context->now.steady_ms + MAX_SLEEP_MS;
    review_links(core);
    review_new_flows(core);
    kbn_log_identity_review_joining(&core->identity, core->sites.self->advert.links.count);
    kbn_loop_guard_set_bridged(core->loop_guard, kbn_link_state_db_is_bridged(core->link_state));
    if (kbn_routing_begin_if_due(core->routing))
        plan_routes(core);
    kbn_site_states_step(&core->site_states, core->finishing);
    if (core->extension.step)
        core->extension.step(core->extension.context);
    /* While the disk fails, later values may be waiting with the broker. */
    if (!core->context->counters[KBN_ROUTER_DISK_FAILING])
        kbn_retained_repair_step(&core->retained_repair);
    kbn_retained_audit_step(&core->retained_audit);
    kbn_deliveries_step(core->deliveries);
    kbn_retained_scan_step(core->retained_scan, core->finishing);
    kbn_receive_windows_step(core->receive_windows);
    kbn_send_windows_step(core->send_windows, kbn_loop_guard_holds_back(core->loop_guard));
    kbn_receipts_expire(core->receipts,
                        kbn_deliveries_is_connected(core->deliveries) && kbn_core_is_acked(core));
    kbn_backlog_step(core->backlog, core->log_failing);
    kbn_core_check_spools(core);
    kbn_core_review_conditions(core);
    kbn_router_links_send(core->links, kbn_send_windows_any_cut_off(core->send_windows));
    kbn_mesh_tracer_step(core->tracer);
    return core->context->wake_ms;
}

bool kbn_core_finish_deliveries(kbn_core *core) {
    core->finishing = true;
    return kbn_deliveries_finish(core->deliveries) && !kbn_retained_scan_owes_marker(core->retained_scan);
}

/* ---- Events of the broker adapter ---- */

void kbn_core_on_broker_up(kbn_core *core, kbn_broker_caps caps, bool session_lost, uint64_t marker) {
    if (session_lost)
        kbn_receipts_release_all(core->receipts);
    kbn_deliveries_connected(core->deliveries, caps);
    kbn_retained_scan_connected(core->retained_scan, caps, session_lost, marker);
}

void kbn_core_on_broker_down(kbn_core *core) {
    kbn_deliveries_disconnected(core->deliveries);
    kbn_retained_scan_disconnected(core->retained_scan);
}

void kbn_core_on_subscribed(kbn_core *core, const kbn_strings *filters, bool is_current) {
    if (kbn_interest_confirm(core->interest, filters, is_current))
        kbn_retained_scan_request(core->retained_scan);
}

void kbn_core_on_message(kbn_core *core, const kbn_message *message, kbn_broker_arrival arrival) {
    core->received_token = arrival.token;
    kbn_ingest_take(core->ingest, message, arrival);
}

void kbn_core_on_released(kbn_core *core, uint32_t handle, kbn_ack_token token) {
    core->received_token = token;
    kbn_receipts_release(core->receipts, handle);
}

void kbn_core_on_flooded(kbn_core *core) {
    kbn_retained_scan_recheck(core->retained_scan);
}

void kbn_core_on_retained_unsure(kbn_core *core, const kbn_message *message, bool is_live) {
    kbn_retained_scan_suspect(core->retained_scan, message, is_live);
}

void kbn_core_on_delivered(kbn_core *core, kbn_delivery_id id, kbn_delivery_result result,
                           const char *reason) {
    kbn_deliveries_take_result(core->deliveries, id, result, reason);
}

void kbn_core_on_committed(kbn_core *core, uint32_t handle) {
    kbn_deliveries_take_committed(core->deliveries, handle);
}

void kbn_core_on_scanned(kbn_core *core, const kbn_message *value) {
    kbn_retained_scan_take_value(core->retained_scan, value);
}

void kbn_core_on_scan_done(kbn_core *core, kbn_scan_result result) {
    kbn_retained_scan_take_result(core->retained_scan, result);
}

void kbn_core_on_marker_set(kbn_core *core, uint64_t marker) {
    kbn_retained_scan_take_marker(core->retained_scan, marker);
}

void kbn_core_on_bridges(kbn_core *core, const kbn_strings *names) {
    kbn_link_state_db_set_bridges(core->link_state, names);
}

/* ---- Links ---- */

void kbn_core_on_frame(kbn_core *core, const char *neighbour, kbn_cursor frame) {
    kbn_router_links_receive(core->links, neighbour, frame, take_packet, core);
}

void kbn_core_on_connection_changed(kbn_core *core, const kbn_link_key *key) {
    kbn_router_link *link = kbn_router_links_find(core->links, key->to, key->name);
    if (link)
        kbn_router_links_connection_changed(core->links, link);
}

void kbn_core_flush_links(kbn_core *core) {
    KBN_EACH (link, *kbn_router_links_all(core->links))
        (*link)->transport.ops->flush((*link)->transport.self);
}

void kbn_core_reconnect_link(kbn_core *core, const kbn_link_key *key, const char *why) {
    const kbn_router_link *link = kbn_router_links_find(core->links, key->to, key->name);
    if (link)
        link->transport.ops->reconnect(link->transport.self, why);
}

/* ---- What the aggregators say ---- */

void kbn_core_set_map(kbn_core *core, kbn_map *map) {
    kbn_routing_set_map(core->routing, map);
}

void kbn_core_set_has_aggregator(kbn_core *core, bool has_aggregator) {
    kbn_routing_set_has_aggregator(core->routing, has_aggregator);
}

void kbn_core_request_standby(kbn_core *core, bool requested) {
    kbn_router_links_request_standby(core->links, requested);
}

/* ---- What operators ask for ---- */

void kbn_core_trace(kbn_core *core, const char *word, const char *to) {
    kbn_mesh_tracer_start(core->tracer, word, to);
}

void kbn_core_resend(kbn_core *core, const kbn_message *message) {
    kbn_deliveries_resend(core->deliveries, message);
}

const kbn_resend *kbn_core_latest_resend(const kbn_core *core) {
    return kbn_deliveries_latest_resend(core->deliveries);
}
