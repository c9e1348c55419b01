/* log.h: writes each message as one line on standard error, with its control characters replaced. Any
 * thread may log. */
#pragma once

#include "kbn/base/memory.h"

void kbn_log_info(const char *format, ...) KBN_PRINTF(1, 2);
void kbn_log_warning(const char *format, ...) KBN_PRINTF(1, 2);
void kbn_log_error(const char *format, ...) KBN_PRINTF(1, 2);
