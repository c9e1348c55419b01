#include "engine/target.h"

bool kbn_target_find(const kbn_network *network, const kbn_link_key *key, kbn_target *target) {
    *target = (kbn_target){0};
    if (!key->from)
        return true;
    target->broker = kbn_network_find_broker(network, key->from);
    target->link = key->to ? kbn_network_find_link(network, key) : NULL;
    return target->broker && target->broker->listed && (target->link || !key->to);
}

kbn_link_key kbn_target_key(kbn_target target) {
    if (target.link)
        return target.link->key;
    return (kbn_link_key){.from = target.broker ? target.broker->name : NULL};
}
