/* stream_reader.h: reads the reports of one subject filter from JetStream into the engine.
 * Its cursor is local state, so it is committed together with the reports that it covers. The reader asks for
 * the next batch, which acknowledges the last one, only after that commit. */
#pragma once

#include "cluster/contact.h"
#include "shell/committer.h"

typedef struct kbn_stream_reader kbn_stream_reader;

/* A broker may be silent for this much longer, so that a stream that stalls is noticed first. */
enum { KBN_STREAM_GRACE_MS = 3000 };

/* Starts at the stored cursor, or else at the stream's beginning. It copies `filter`, borrows the other
 * arguments, and has an entry in `contacts` until it is closed. */
KBN_NONNULL kbn_stream_reader *kbn_stream_reader_open(uv_loop_t *loop, kbn_engine *engine,
                                                      const kbn_committer *committer, kbn_contacts *contacts,
                                                      const char *filter);
const char *kbn_stream_reader_filter(const kbn_stream_reader *reader);
/* Returns whether the engine's mesh still has the [jetstream] settings that the reader was opened with. */
bool kbn_stream_reader_follows_mesh(const kbn_stream_reader *reader);
/* Starts reading the next batch if it may, and returns the time of the next poll. */
int64_t kbn_stream_reader_poll(kbn_stream_reader *reader, kbn_instant now);
void kbn_stream_reader_close(kbn_stream_reader *reader);
