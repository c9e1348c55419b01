#include "reader.h"

#include "kbn/aggregator/coordinator.h"
#include "uncut.h"

kbn_role kbn_reader_role(const kbn_reader *reader) {
    return reader->grant->role;
}

bool kbn_reader_is_unlimited(const kbn_reader *reader) {
    return kbn_sees_all_brokers(reader->grant) && kbn_sees_all_metrics(reader->grant);
}

const kbn_strings *kbn_reader_metric_limit(const kbn_reader *reader) {
    return &reader->grant->metrics;
}

kbn_network_sizes kbn_reader_sizes(const kbn_reader *reader) {
    const kbn_engine *engine = engine_of(reader);
    return (kbn_network_sizes){
        .links = engine->network.link_count,

        .map_nodes = kbn_routes_graph(engine->routes)->nodes.count,
        .alerts = kbn_table_count(&engine->alerts),
        .subscription_bytes = kbn_aggregator_coordinator(reader->portal->aggregator)->bytes,
    };
}

kbn_revisions kbn_reader_revisions(const kbn_reader *reader) {
    const kbn_engine *engine = engine_of(reader);
    return (kbn_revisions){.reports = engine->counters.reports + engine->counters.previewed_reports,
                           .events = engine->events.released,
                           .settings = engine->settings.revision,
                           .routes = engine->routes_version};
}

bool kbn_reader_sees_all_brokers(const kbn_reader *reader) {
    return kbn_sees_all_brokers(reader->grant);
}
