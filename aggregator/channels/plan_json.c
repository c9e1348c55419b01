#include "channels/plan_json.h"

#include <inttypes.h>

#include "kbn/model/json.h"

/* Channels share most of their links, so they name them by their index in one list. */
typedef struct {
    kbn_channels *channels;
    const kbn_graph *graph;
    json_t *links;
    size_t
        *link_numbers; /* For each edge, this is its index in `links` plus 1, or 0 while it is not there. */
} plan_writer;

static size_t link_index(plan_writer *writer, const kbn_channel_branch *branch) {
    const kbn_graph *graph = writer->graph;
    const kbn_edge *edge = kbn_graph_find_edge(graph, kbn_graph_find_node(graph, branch->from), branch->link);
    size_t *number = &writer->link_numbers[edge - graph->edges.items];
    if (!*number) {
        KBN_APPEND(writer->channels->links,
                   (kbn_planned_link){.from = branch->from, .id = branch->link, .weight = edge->weight});
        json_array_append_new(writer->links, json_pack("{ss ss ss}", "id", kbn_uuid_format(branch->link).text,
                                                       "from", branch->from, "to", branch->to));
        *number = writer->channels->links.count;
    }
    return *number - 1;
}

static json_t *channel_json(plan_writer *writer, const kbn_channel *channel) {
    KBN_AUTO_BUFFER members = {0};
    KBN_EACH (member, channel->members)
        kbn_buffer_printf(&members, "%" PRIu32 " ", kbn_graph_find_node(writer->graph, *member));
    KBN_AUTO_BUFFER branches = {0};
    KBN_EACH (branch, channel->branches)
        kbn_buffer_printf(&branches, "%zu ", link_index(writer, branch));
    return json_pack("{ss? ss ss}", "rendezvous", channel->rendezvous, "members", kbn_buffer_text(&members),
                     "branches", kbn_buffer_text(&branches));
}

void kbn_channels_write_json(kbn_channels *channels, const kbn_graph *graph) {
    KBN_AUTO_FREE size_t *link_numbers = kbn_alloc(graph->edges.count + 1, sizeof *link_numbers);
    plan_writer writer = {
        .channels = channels, .graph = graph, .links = json_array(), .link_numbers = link_numbers};
    json_t *list = json_array(), *sites = json_array();
    KBN_EACH (channel, channels->plan.channels)
        json_array_append_new(list, channel_json(&writer, channel));
    for (size_t node = 0; channels->links.count && node < graph->nodes.count; node++)
        json_array_append_new(sites, json_string(graph->nodes.items[node].name));
    json_auto_t *plan = json_pack("{so so so}", "channels", list, "links", writer.links, "sites", sites);
    /* Every router gets the same plan, so it is written once, as members to append to each answer. */
    kbn_json_write(plan, &channels->json);
    channels->json.data[0] = ',';
    kbn_buffer_truncate(&channels->json, channels->json.size - 1);
    channels->version = kbn_uuid_format(kbn_uuid_of((const char *[]){channels->json.data}, 1));
}
