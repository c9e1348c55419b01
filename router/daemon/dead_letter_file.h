/* dead_letter_file.h: keeps the messages that were set aside, in set-aside.jsonl of the router's folder.
 * docs/router-formats.md has the format. */
#pragma once

#include "kbn/model/message.h"

/* A failure is logged. */
void kbn_dead_letter_file_append(const char *folder, const kbn_message *message, const char *origin,
                                 const char *reason);
