#include "status.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "history.h"
#include "incidents.h"
#include "kbn/aggregator/triples.h"
#include "kbn/base/options.h"
#include "kbn/base/text.h"
#include "uncut.h"

static void describe_network_counts(const kbn_reader *reader, xmlNode *element) {
    int64_t brokers = 0, silent = 0, links[KBN_LINK_STATE_COUNT] = {0};
    KBN_EACH_LISTED_BROKER (broker, reader) {
        brokers++;
        silent += broker_of(broker)->state == KBN_BROKER_SILENT;
        KBN_EACH (link, broker_of(broker)->links)
            if ((*link)->key.kind == KBN_KIND_BROKER)
                links[kbn_link_state_now(*link)]++;
    }
    kbn_set_integer(element, "brokers", brokers);
    kbn_set_integer(element, "brokers_silent", silent);
    kbn_set_integer(element, "links", links[KBN_LINK_UP] + links[KBN_LINK_DOWN] + links[KBN_LINK_UNKNOWN]);
    kbn_set_integer(element, "links_down", links[KBN_LINK_DOWN]);
    kbn_set_integer(element, "links_unknown", links[KBN_LINK_UNKNOWN]);
}

static void describe_alert_counts(const kbn_reader *reader, xmlNode *element) {
    int64_t alerts[KBN_ALERT_STATE_COUNT] = {0};
    KBN_TABLE_EACH (kbn_alert, alert, engine_of(reader)->alerts)
        if (kbn_sees_alert(reader->grant, &alert->facts))
            alerts[alert->facts.state]++;
    kbn_set_integer(element, "alerts_firing", alerts[KBN_FIRING]);
    kbn_set_integer(element, "alerts_pending", alerts[KBN_PENDING]);
}

static void describe_contacts(const kbn_reader *reader, xmlNode *parent) {
    KBN_EACH (entry, *kbn_aggregator_contacts(reader->portal->aggregator)) {
        const kbn_contact *contact = *entry;
        xmlNode *element = kbn_element_add(parent, "contact");
        kbn_set_text(element, "kind", kbn_contact_kind_names[contact->kind]);
        kbn_set_text(element, "state", kbn_contact_state_names[contact->state]);
        kbn_set_time(element, "since", contact->since_wall_ms);
        /* The rest could name hidden brokers. */
        if (!kbn_reader_is_unlimited(reader))
            continue;
        kbn_set_text(element, "name", contact->name);
        kbn_set_text(element, "problem", contact->problem);
        kbn_set_integer(element, "backlog", (int64_t)contact->backlog);
        kbn_set_integer(element, "lost", (int64_t)contact->lost);
    }
}

void kbn_reader_describe_status(const kbn_reader *reader, xmlNode *element) {
    kbn_set_text(element, "version", kbn_version());
    kbn_set_time(element, "time", kbn_wall_ms());
    kbn_reader_describe_history_reach(reader, element);
    describe_network_counts(reader, element);
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_set_integer(element, "incidents_open", (int64_t)kbn_reader_open_incidents(reader, &arena).count);
    describe_alert_counts(reader, element);
    describe_contacts(reader, element);
}

void kbn_reader_describe_brief_status(const kbn_reader *reader, xmlNode *element) {
    kbn_set_time(element, "time", kbn_wall_ms());
    describe_alert_counts(reader, element);
    describe_contacts(reader, element);
}

void kbn_reader_describe_store(const kbn_reader *reader, xmlNode *element) {
    if (reader->grant->role != KBN_ADMIN)
        return;
    KBN_AUTO_FREE char *path = realpath(kbn_aggregator_store_path(reader->portal->aggregator), NULL);
    kbn_set_text(element, "store", path && kbn_text_is_plain(path, strlen(path)) ? path : NULL);
    kbn_set_text(element, "store_id", kbn_aggregator_id(reader->portal->aggregator));
}

bool kbn_reader_store_is_failing(const kbn_reader *reader) {
    return engine_of(reader)->network.store_is_failing;
}

void kbn_reader_describe_store_error(const kbn_reader *reader, xmlNode *element) {
    kbn_error cause;
    if (!kbn_aggregator_can_store(reader->portal->aggregator, &cause))
        kbn_set_text(element, "store_trouble", reader->grant->role == KBN_ADMIN ? cause.text : "");
}

kbn_version_text kbn_reader_format_version(const kbn_reader *reader, uint64_t number) {
    kbn_version_text version;
    snprintf(version.text, sizeof version.text, "%s-%" PRIu64, kbn_aggregator_id(reader->portal->aggregator),
             number);
    return version;
}

kbn_version_text kbn_reader_routes_version(const kbn_reader *reader) {
    return kbn_reader_format_version(reader, engine_of(reader)->routes_version);
}

const kbn_counters *kbn_reader_counters(const kbn_reader *reader) {
    return kbn_reader_is_unlimited(reader) ? &engine_of(reader)->counters : NULL;
}

const kbn_contacts *kbn_reader_contacts(const kbn_reader *reader) {
    return kbn_reader_is_unlimited(reader) ? kbn_aggregator_contacts(reader->portal->aggregator) : NULL;
}

bool kbn_reader_check_triples(const kbn_reader *reader, kbn_error *err) {
    return kbn_reader_is_unlimited(reader) ||
           kbn_fail_as(err, KBN_FAULT_DENIED, "only an account without limits may read the triples");
}

bool kbn_reader_write_triples(const kbn_reader *reader, kbn_buffer *out, kbn_error *err) {
    return kbn_reader_check_triples(reader, err) && kbn_engine_write_triples(engine_of(reader), out, err);
}

bool kbn_reader_write_background(const kbn_reader *reader, kbn_buffer *out, kbn_error *err) {
    if (!kbn_reader_check_triples(reader, err))
        return false;
    kbn_engine_write_background(engine_of(reader), out);
    return true;
}

kbn_public_settings kbn_reader_public_settings(const kbn_reader *reader) {
    const kbn_mesh *mesh = engine_of(reader)->mesh;
    const char *top_url = mesh->aggregator.urls.count ? mesh->aggregator.urls.items[0].text : NULL;
    return (kbn_public_settings){.listening_url = kbn_server_url(reader->portal->server),
                                 .public_url = top_url ? top_url : mesh->portal.url.text,
                                 .parent_url = mesh->aggregator.domains.count ? top_url : NULL,
                                 .single_sign_on = mesh->portal.user_header != NULL,
                                 .channels_enabled = mesh->knowledge.channels};
}

kbn_accounts kbn_reader_accounts(const kbn_reader *reader, kbn_account_kind kind) {
    if (reader->grant->role != KBN_ADMIN)
        return (kbn_accounts){0};
    return kbn_accounts_list(&engine_of(reader)->settings, kind);
}

kbn_account *kbn_reader_find_account(const kbn_reader *reader, kbn_account_kind kind, const char *name) {
    if (reader->grant->role != KBN_ADMIN)
        return NULL;
    return kbn_account_find(&engine_of(reader)->settings, kind, name);
}
