#include "incidents/separation.h"

#include <string.h>

static bool is_down(const kbn_network *network, const kbn_link_key *key) {
    kbn_link_key back = {.from = key->to, .to = key->from, .name = key->name};
    const kbn_link *there = kbn_network_find_link(network, key),
                   *here = kbn_network_find_link(network, &back);
    return (there && there->reported_state == KBN_LINK_DOWN) ||
           (here && here->reported_state == KBN_LINK_DOWN);
}

void kbn_separation_find(const kbn_separation_input *input, const char *from, const char *to,
                         kbn_strings *barriers) {
    size_t before = barriers->count;
    kbn_table seen = {0};
    KBN_ARRAY(const char *) island = {0};
    KBN_APPEND(island, to);
    kbn_table_put_text(&seen, to, (void *)to);
    for (size_t i = 0; i < island.count && !kbn_table_get_text(&seen, from); i++) {
        const kbn_mesh_broker *site = kbn_mesh_find_broker(input->mesh, island.items[i], NULL);
        for (size_t j = 0; site && j < site->links.count; j++) {
            const kbn_link_key *key = &site->links.items[j].key;
            bool is_origin = strcmp(key->to, from) == 0;
            if (kbn_table_get_text(&seen, key->to) ||
                !(is_origin || kbn_mesh_has_transit(input->mesh, key->to)))
                continue;
            if (is_down(input->network, key) || (!is_origin && input->is_dead(input->context, key->to))) {
                KBN_APPEND(*barriers, (char *)key->to);
                continue;
            }
            kbn_table_put_text(&seen, key->to, (void *)key->to);
            KBN_APPEND(island, key->to);
        }
    }
    if (kbn_table_get_text(&seen, from))
        barriers->count = before;
    kbn_table_clear(&seen, NULL);
    free(island.items);
}
