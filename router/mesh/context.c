#include "kbn/router/mesh/context.h"

#include <stdarg.h>
#include <stdio.h>

#include "kbn/base/text.h"

void kbn_router_report(kbn_router_context *context, kbn_router_counter counter, int64_t count,
                       const char *format, ...) {
    context->counters[counter] += count;
    context->error_count++;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context->last_error.text, sizeof context->last_error.text, format, arguments);
    va_end(arguments);
    kbn_text_make_plain(context->last_error.text);
    context->causes[counter] = context->last_error;
}
