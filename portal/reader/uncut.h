/* uncut.h: what lies behind a reader and its handles. It is private to this folder. */
#pragma once

#include "alerts.h"
#include "network.h"
#include "state.h"

static inline const kbn_engine *engine_of(const kbn_reader *reader) {
    return reader->portal->engine;
}

static inline const kbn_network *network_of(const kbn_reader *reader) {
    return &reader->portal->engine->network;
}

static inline const kbn_broker *broker_of(const kbn_visible_broker *broker) {
    return (const kbn_broker *)broker;
}

static inline const kbn_link *link_of(const kbn_visible_link *link) {
    return (const kbn_link *)link;
}

static inline const kbn_alert *alert_of(const kbn_visible_alert *alert) {
    return (const kbn_alert *)alert;
}
