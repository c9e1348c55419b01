/* targets.h: libFuzzer targets for our parsers, one for each folder of seeds/. Each gets a copy of the input,
 * with a NUL after it. What a parser accepts is also put to use, since that is where a wrong tree does its
 * harm. */
#pragma once

#include "kbn/model/mesh.h"

typedef void fuzz_target(char *input, size_t size);

fuzz_target fuzz_report, fuzz_mesh, fuzz_rule, fuzz_csv, fuzz_spool;
fuzz_target fuzz_filter, fuzz_json, fuzz_turtle, fuzz_rdfxml, fuzz_query, fuzz_stream, fuzz_payload;
fuzz_target fuzz_stamp, fuzz_frame, fuzz_pcapng;
fuzz_target fuzz_prometheus, fuzz_varz, fuzz_proc, fuzz_broker_session;
fuzz_target fuzz_link_frame, fuzz_direct_link, fuzz_subscription, fuzz_dead_letter, fuzz_router_status;
fuzz_target fuzz_mqtt_codec, fuzz_mqtt_client;
fuzz_target fuzz_nats_client, fuzz_nats_stored, fuzz_nats_streams;

kbn_mesh *mesh_of(const char *text, size_t size, kbn_problems *problems);
