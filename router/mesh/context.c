#include "kbn/router/mesh/context.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "kbn/base/text.h"

void kbn_router_report(kbn_router_context *context, kbn_router_counter counter, int64_t count,
                       const char *format, ...) {
    kbn_error *cause = &context->causes[counter];
    context->counters[counter] += count;
    context->reports[counter]++;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause->text, sizeof cause->text, format, arguments);
    va_end(arguments);
    kbn_text_make_plain(cause->text);
}

void kbn_router_set_condition(kbn_router_context *context, kbn_router_counter gauge, const char *cause) {
    if (cause) {
        kbn_error plain;
        snprintf(plain.text, sizeof plain.text, "%s", cause);
        kbn_text_make_plain(plain.text);
        if (!context->counters[gauge] || strcmp(plain.text, context->causes[gauge].text) != 0)
            kbn_router_report(context, gauge, 0, "%s", cause);
    }
    context->counters[gauge] = cause != NULL;
}
