/* targets.h: libFuzzer targets for our parsers, one for each folder of seeds/. Each gets a copy of the input,
 * with a NUL after it. What a parser accepts is also put to use, since that is where a wrong tree does its
 * harm. */
#pragma once

#include <stddef.h>

typedef void fuzz_target(char *input, size_t size);

fuzz_target fuzz_report, fuzz_mesh, fuzz_rule, fuzz_csv;                               /* aggregator.c */
fuzz_target fuzz_filter, fuzz_json, fuzz_turtle, fuzz_rdfxml, fuzz_query, fuzz_stream; /* knowledge.c */
fuzz_target fuzz_stamp, fuzz_frame, fuzz_pcapng;                                       /* probes.c */
fuzz_target fuzz_envelope, fuzz_subscription;                                          /* router.c */
