#include "peers.h"

#include "kbn/base/log.h"
#include "kbn/base/text.h"

typedef struct {
    kbn_peers *peers;
    kbn_uuid id;
    kbn_link_key key;
    kbn_arena strings;
    char *route; /* all that its path was opened with */
    kbn_path *path;
    kbn_link_state told, logged;
    bool wanted;
} peer;

static void on_path_change(void *context) {
    peer *link = context;
    kbn_link_state state = kbn_path_status_of(link->path).state;
    if (state != link->told)
        link->peers->on_change(link->peers->context);
    link->told = state;
}

static peer *find_or_add(kbn_peers *peers, const kbn_link_key *key) {
    kbn_uuid id = kbn_link_id(key);
    peer *link = kbn_table_get(&peers->by_id, &id, sizeof id);
    if (link)
        return link;
    link = kbn_alloc(1, sizeof *link);
    *link = (peer){peers, id, .told = KBN_LINK_UNKNOWN, .logged = KBN_LINK_UNKNOWN};
    link->key.from = kbn_arena_strdup(&link->strings, key->from);
    link->key.to = kbn_arena_strdup(&link->strings, key->to);
    link->key.name = kbn_arena_strdup(&link->strings, key->name);
    kbn_table_put(&peers->by_id, &id, sizeof id, link);
    return link;
}

static void set_path(peer *link, const kbn_mesh *mesh, kbn_endpoint far) {
    const kbn_mesh_broker *broker = kbn_mesh_find_broker(mesh, link->key.to, NULL);
    bool detour = broker && (broker->probe.port != far.port || !kbn_text_equal(broker->probe.host, far.host));
    kbn_path_settings settings = {
        link->key,      far, detour ? broker->probe.port : 0, mesh->monitor.probe_interval_ms,
        on_path_change, link};
    KBN_AUTO_FREE char *route = kbn_format("%s %u %u %s", far.host, far.port, settings.bypass_port,
                                           kbn_duration_format(settings.interval_ms).text);
    if (kbn_text_equal(route, link->route))
        return;
    kbn_string_set(&link->route, route);
    if (link->path)
        kbn_path_close(link->path);
    link->path = kbn_path_open(link->peers->prober, &settings);
    link->told = KBN_LINK_UNKNOWN;
}

static void remove_peer(peer *link) {
    kbn_table_remove(&link->peers->by_id, &link->id, sizeof link->id);
    kbn_path_close(link->path);
    kbn_arena_free(&link->strings);
    free(link->route);
    free(link);
}

void kbn_peers_set(kbn_peers *peers, const kbn_mesh *mesh, const kbn_mesh_link *links, size_t count) {
    for (size_t i = 0; i < count; i++) {
        peer *link = find_or_add(peers, &links[i].key);
        link->wanted = true;
        set_path(link, mesh, links[i].probe);
    }
    KBN_TABLE_EACH (peer, link, peers->by_id) {
        if (link->wanted)
            link->wanted = false;
        else
            remove_peer(link);
    }
}

void kbn_peers_report(kbn_peers *peers, kbn_link_reports *reports) {
    KBN_TABLE_EACH (peer, link, peers->by_id) {
        kbn_link_report report = {.to = link->key.to, .name = link->key.name};
        kbn_path_report(link->path, &report);
        const char *reason = report.notes[KBN_NOTE_REASON];
        if (report.state != link->logged)
            kbn_log_info("%s is %s%s%s", kbn_link_describe(&link->key).text,
                         kbn_link_state_names[report.state], reason ? ": " : "", reason ? reason : "");
        link->logged = report.state;
        KBN_APPEND(*reports, report);
    }
}
