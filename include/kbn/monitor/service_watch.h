/* service_watch.h: watches the broker beside the monitor, and their host, on the event loop. */
#pragma once

#include <uv.h>

#include "kbn/model/service.h"
#include "kbn/net/address.h"

typedef struct kbn_service_watch kbn_service_watch;

/* `on_change` is called when the broker goes up or down, and must not close the watch. It starts a thread, so
 * give up any privilege first. */
KBN_NONNULL kbn_service_watch *kbn_service_watch_open(uv_loop_t *loop, void (*on_change)(void *context),
                                                      void *context);
/* Borrows the mesh until the next call has returned. What stays as it was carries on. */
void kbn_service_watch_configure(kbn_service_watch *watch, const kbn_mesh *mesh,
                                 const kbn_mesh_broker *broker);
void kbn_service_watch_close(kbn_service_watch *watch); /* Accepts NULL. */

kbn_service_state kbn_service_watch_state(const kbn_service_watch *watch);
/* Returns what is known now. It belongs to the watch, and lasts until the next call. */
KBN_NONNULL const kbn_service *kbn_service_watch_read(kbn_service_watch *watch);
/* Returns whether the broker and its endpoint have each answered or failed once. Rates come later. */
bool kbn_service_watch_has_looked(const kbn_service_watch *watch);
/* Returns where its connection to the broker leaves from, or a zeroed address. */
kbn_address kbn_service_watch_local_address(const kbn_service_watch *watch);

/* Adds the topic filters that a monitor reads at a Mosquitto. */
void kbn_service_watch_list_filters(kbn_strings *filters);
