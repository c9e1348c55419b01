#include "cluster/uplink.h"

#include <assert.h>
#include <string.h>

#include "cluster/parent.h"
#include "kbn/base/log.h"
#include "kbn/client/spool_migration.h"
#include "records.h"

typedef struct {
    kbn_spool *spool; /* It is NULL once the spool has closed. */
    kbn_spool_sync_job *job;
} spool_sync;

struct kbn_uplink_sync {
    kbn_uplink *uplink; /* It is NULL once the uplink has closed. */
    KBN_ARRAY(spool_sync) spools;
};

struct kbn_uplink {
    char *folder;
    kbn_contacts *contacts;
    kbn_parent_access access;
    KBN_ARRAY(kbn_parent *) parents;
    kbn_uplink_sync *sync; /* This is the one that is under way, or NULL. */
    /* These two number the reports that came without a `run` and a `seq`. */
    kbn_uuid_text run;
    kbn_table last_seqs; /* This holds each broker's last number. */
};

kbn_uplink *kbn_uplink_open(uv_loop_t *loop, const char *folder, kbn_contacts *contacts) {
    kbn_uplink *uplink = kbn_alloc(1, sizeof *uplink);
    *uplink = (kbn_uplink){.folder = kbn_strdup(folder),
                           .contacts = contacts,
                           .access = {.http = kbn_http_open(loop), .random = kbn_random_from_system()}};
    return uplink;
}

static void close_parent(kbn_uplink *uplink, size_t index) {
    kbn_parent *parent = uplink->parents.items[index];
    kbn_spool *spool = parent->outbox.spool;
    kbn_contact_remove(uplink->contacts, parent->contact);
    kbn_parent_free(parent);
    kbn_error err;
    if (!kbn_spool_sync(spool, &err))
        kbn_log_warning("%s", err.text);
    for (size_t i = 0; uplink->sync && i < uplink->sync->spools.count; i++)
        if (uplink->sync->spools.items[i].spool == spool)
            uplink->sync->spools.items[i].spool = NULL;
    kbn_spool_close(spool);
    KBN_REMOVE(uplink->parents, index);
}

static kbn_parent *find_parent(const kbn_uplink *uplink, const char *url) {
    KBN_EACH (parent, uplink->parents)
        if (strcmp((*parent)->contact->name, url) == 0)
            return *parent;
    return NULL;
}

static bool add_parent(kbn_uplink *uplink, const char *url, kbn_error *err) {
    kbn_spool *spool = kbn_spool_open_for(uplink->folder, url, KBN_OUTBOX_VERSION, err);
    if (spool)
        KBN_APPEND(
            uplink->parents,
            kbn_parent_new(&uplink->access, kbn_contact_add(uplink->contacts, KBN_PARENT, url), spool));
    return spool != NULL;
}

/* An outbox whose spool has been given more reports must read it again. */
static void migrate_spools(kbn_uplink *uplink, kbn_spool_migration *spools) {
    bool inherits = spools->unclaimed.count;
    kbn_spool_migration_run(spools);
    for (size_t i = 0; inherits && i < uplink->parents.count; i++) {
        kbn_parent *before = uplink->parents.items[i];
        uplink->parents.items[i] = kbn_parent_new(&uplink->access, before->contact, before->outbox.spool);
        uplink->parents.items[i]->spool_health = before->spool_health;
        kbn_parent_free(before);
    }
}

bool kbn_uplink_configure(kbn_uplink *uplink, const kbn_aggregator_settings *settings, const char *token,
                          kbn_error *err) {
    kbn_urls urls = token ? settings->urls : (kbn_urls){0};
    kbn_string_set(&uplink->access.token, token);
    kbn_string_set(&uplink->access.ca_file, settings->ca_file);
    for (size_t i = uplink->parents.count; i--;)
        if (!kbn_urls_has(&urls, uplink->parents.items[i]->contact->name))
            close_parent(uplink, i);
    KBN_AUTO(kbn_spool_migration_free)
    kbn_spool_migration spools = kbn_spool_migration_begin(uplink->folder, KBN_OUTBOX_VERSION);
    size_t count_before = uplink->parents.count;
    bool opened = true;
    KBN_EACH (url, urls)
        if (!find_parent(uplink, url->text))
            opened = add_parent(uplink, url->text, err) && opened;
    for (size_t i = 0; i < uplink->parents.count; i++) {
        const kbn_parent *parent = uplink->parents.items[i];
        kbn_spool_set_limit(parent->outbox.spool, (uint64_t)settings->parent_spool_bytes);
        kbn_spool_migration_add_current(&spools, parent->contact->name, parent->outbox.spool,
                                        i >= count_before);
    }
    if (opened)
        migrate_spools(uplink, &spools);
    return opened;
}

void kbn_uplink_close(kbn_uplink *uplink) {
    if (!uplink)
        return;
    while (uplink->parents.count)
        close_parent(uplink, 0);
    if (uplink->sync)
        uplink->sync->uplink = NULL;
    kbn_http_close(uplink->access.http);
    kbn_table_clear(&uplink->last_seqs, free);
    free(uplink->access.token);
    free(uplink->access.ca_file);
    free(uplink->parents.items);
    free(uplink->folder);
    free(uplink);
}

/* Without numbers, a report that we send again would count twice. */
static void assign_sequence(kbn_uplink *uplink, kbn_report *report) {
    if (!*uplink->run.text || kbn_table_count(&uplink->last_seqs) > KBN_MAX_BROKERS) {
        uplink->run = kbn_uuid_format(kbn_uuid_random());
        kbn_table_clear(&uplink->last_seqs, free);
    }
    int64_t *last = kbn_table_get_text(&uplink->last_seqs, report->broker);
    if (!last)
        kbn_table_put_text(&uplink->last_seqs, report->broker, last = kbn_alloc(1, sizeof *last));
    report->run = uplink->run.text;
    report->seq = ++*last;
}

static void forward_report(kbn_uplink *uplink, kbn_cursor content) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_report_record record;
    if (!kbn_report_record_decode(content, &arena, &record))
        return;
    record.report.time_ms = record.sample_wall_ms;
    if (!record.report.run || record.report.seq == KBN_NOT_GIVEN)
        assign_sequence(uplink, &record.report);
    kbn_error err;
    KBN_EACH (parent, uplink->parents)
        if (!kbn_outbox_add(&(*parent)->outbox, &record.report, record.arrived.wall_ms, &err))
            kbn_parent_count_lost(*parent, err.text);
}

void kbn_uplink_forward(kbn_uplink *uplink, kbn_cursor records) {
    kbn_cursor content;
    for (kbn_record_kind kind; uplink->parents.count && kbn_record_next(&records, &kind, &content);)
        if (kind == KBN_RECORD_REPORT)
            forward_report(uplink, content);
}

/* A spool that fails keeps its reports in memory, and the domain's own work goes on. */
kbn_uplink_sync *kbn_uplink_begin_sync(kbn_uplink *uplink) {
    assert(!uplink->sync);
    kbn_uplink_sync sync = {.uplink = uplink};
    KBN_EACH (parent, uplink->parents) {
        kbn_spool *spool = (*parent)->outbox.spool;
        if (!kbn_spool_status_of(spool).pending_bytes)
            continue;
        kbn_error err;
        kbn_spool_sync_job *job = kbn_spool_begin_sync(spool, &err);
        if (job)
            KBN_APPEND(sync.spools, (spool_sync){.spool = spool, .job = job});
        else
            kbn_spool_health_note_write(&(*parent)->spool_health, &err, (*parent)->contact->name);
    }
    if (sync.spools.count)
        uplink->sync = kbn_memdup(&sync, sizeof sync);
    return uplink->sync;
}

void kbn_uplink_run_sync(kbn_uplink_sync *sync) {
    for (size_t i = 0; sync && i < sync->spools.count; i++)
        kbn_spool_run_sync(sync->spools.items[i].job);
}

static void note_write(kbn_uplink *uplink, const kbn_spool *spool, const kbn_error *failure) {
    KBN_EACH (parent, uplink->parents)
        if ((*parent)->outbox.spool == spool)
            kbn_spool_health_note_write(&(*parent)->spool_health, failure, (*parent)->contact->name);
}

void kbn_uplink_end_sync(kbn_uplink_sync *sync) {
    if (!sync)
        return;
    KBN_EACH (each, sync->spools) {
        kbn_error err;
        bool synced = kbn_spool_end_sync(each->spool, each->job, &err);
        if (sync->uplink)
            note_write(sync->uplink, each->spool, synced ? NULL : &err);
    }
    if (sync->uplink)
        sync->uplink->sync = NULL;
    free(sync->spools.items);
    free(sync);
}

int64_t kbn_uplink_poll(kbn_uplink *uplink, kbn_instant now) {
    int64_t next_ms = KBN_NEVER;
    KBN_EACH (parent, uplink->parents) {
        int64_t due_ms = kbn_parent_poll(*parent, now);
        kbn_spool_health_check(&(*parent)->spool_health, (*parent)->outbox.spool, (*parent)->contact->name);
        next_ms = KBN_MIN(next_ms, due_ms);
    }
    return next_ms;
}
