/* log.h: one line a message on standard error. Control characters never reach it. Any thread may log. */
#pragma once

#include "kbn/base/memory.h"

void kbn_log_info(const char *format, ...) KBN_PRINTF(1, 2);
void kbn_log_warning(const char *format, ...) KBN_PRINTF(1, 2);
void kbn_log_error(const char *format, ...) KBN_PRINTF(1, 2);
