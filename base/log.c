#include "kbn/base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "kbn/base/clock.h"
#include "kbn/base/text.h"

KBN_PRINTF(2, 0) static void write_line(const char *level, const char *format, va_list arguments) {
    char message[2048];
    vsnprintf(message, sizeof message, format, arguments);
    kbn_text_make_plain(message);
    fprintf(stderr, "%s %s: %s\n", kbn_time_format(kbn_wall_ms()).text, level, message);
}

#define DEFINE_LEVEL(level)                                                                                  \
    void kbn_log_##level(const char *format, ...) {                                                          \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        write_line(#level, format, arguments);                                                               \
        va_end(arguments);                                                                                   \
    }

DEFINE_LEVEL(info)
DEFINE_LEVEL(warning)
DEFINE_LEVEL(error)
