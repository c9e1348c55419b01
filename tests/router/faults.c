#include "faults.h"

#include <string.h>

#include "checks.h"
#include "memory_disk.h"

/* ---- What is excused ---- */

static bool concerns(const publication *sent, const site *at) {
    return sent->origin == at->index || (at->wants | at->subscribed) & 1U << sent->topic;
}

/* Without a transaction, a message whose acknowledgement is lost comes again. */
static void allow_repeats(site *at, bool even_at_qos_2) {
    KBN_EACH (sent, at->world->publications)
        if (concerns(sent, at) && (sent->qos < 2 || even_at_qos_2))
            sent->may_repeat = true;
}

/* The router no longer knows what it has seen, so it cannot tell which retained value is the later. */
static void note_amnesia(site *at) {
    allow_repeats(at, true);
    at->world->has_amnesia = true;
    at->state_losses++;
}

static void excuse_logged(site *at) {
    KBN_EACH (sent, at->world->publications)
        sent->excused |= sent->origin == at->index && sent->was_read;
}

/* ---- The router ---- */

static void die(site *at) {
    world_close_router(at);
    allow_repeats(at, false);
    KBN_EACH (number, at->unsynced)
        at->world->publications.items[*number].excused = true;
    at->unsynced.count = at->syncing = 0;
}

void world_kill(world *w, int index) {
    memory_disk_kill(w->sites[index].disk);
    die(&w->sites[index]);
}

void world_stop(world *w, int index) {
    site *at = &w->sites[index];
    if (!at->router)
        return;
    at->is_stopping = true;
    kbn_pipeline_stop(at->router);
    world_wake(at);
    while (at->router)
        world_run(w, 10);
    at->is_stopping = false;
    /* A stop waits only so long for a broker or a disk that is in trouble. */
    if (w->has_slow_stops)
        die(at);
}

void world_cut_power(world *w, int index) {
    site *at = &w->sites[index];
    memory_disk_power_cut(at->disk);
    broker_lose_unread(&at->broker);
    die(at);
    at->boot++;
    at->booted_ms = world_now_ms(w) - 1;
}

void world_reload(world *w, int index) {
    site *at = &w->sites[index];
    if (!at->router)
        return;
    kbn_pipeline_configure(at->router, world_mesh_of(at), w->ontology);
    world_wake(at);
}

/* ---- The broker ---- */

void world_set_broker(world *w, int index, bool reachable) {
    site *at = &w->sites[index];
    if (!reachable)
        allow_repeats(at, false);
    broker_set_reachable(&at->broker, reachable);
}

void world_crash_broker(world *w, int index) {
    site *at = &w->sites[index];
    allow_repeats(at, false);
    broker_crash(&at->broker);
    world_note_broker_crash(at);
}

/* ---- The disk ---- */

void world_set_disk_full(world *w, int index, bool is_full) {
    site *at = &w->sites[index];
    memory_disk_set_capacity(at->disk, is_full ? KBN_MAX(memory_disk_used(at->disk), 1) : 0);
    at->has_disk_trouble |= is_full;
}

void world_fail_sync(world *w, int index) {
    memory_disk_fail_next_sync(w->sites[index].disk);
    w->sites[index].has_disk_trouble = true;
}

void world_damage(world *w, int index, const char *folder) {
    site *at = &w->sites[index];
    if (!memory_disk_flip_bit(at->disk, folder))
        return;
    note_amnesia(at);
    at->damaged_records += strcmp(folder, "log") == 0;
    at->has_unsure_journal |= strcmp(folder, "journal") == 0;
}

void world_delete_folder(world *w, int index) {
    site *at = &w->sites[index];
    memory_disk_remove_all(at->disk);
    at->has_unsure_journal = true;
    note_amnesia(at);
    excuse_logged(at);
}

void world_back_up(world *w, int index) {
    site *at = &w->sites[index];
    memory_disk_free(at->backup);
    at->backup = memory_disk_copy(at->disk);
}

void world_restore(world *w, int index) {
    site *at = &w->sites[index];
    world_kill(w, index);
    memory_disk_free(at->disk);
    at->disk = at->backup ? memory_disk_copy(at->backup) : memory_disk_new(kbn_random_next(&w->random));
    note_amnesia(at);
    excuse_logged(at);
}
