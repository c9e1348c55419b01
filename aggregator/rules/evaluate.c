/* Evaluates XPath with libxml2. */
#include "rules/xpath.h"

static void ignore_error(void *context, const void *error) {
    (void)context, (void)error;
}

xmlXPathObject *kbn_xpath_evaluate(const char *text, xmlNode *context, kbn_error *err) {
    xmlXPathContext *state = xmlXPathNewContext(context ? context->doc : NULL);
    if (!state)
        abort();
    state->node = context;
    state->contextSize = state->proximityPosition = 1;
    /* The callback's second parameter is const only from libxml2 2.12 on. */
    state->error = (xmlStructuredErrorFunc)ignore_error;
    xmlXPathObject *result = xmlXPathEval(BAD_CAST text, state);
    if (!result)
        kbn_error_set(err, KBN_FAULT_INVALID, "column %d: libxml2 cannot evaluate this (its error %d)",
                      state->lastError.int1 + 1, state->lastError.code);
    xmlXPathFreeContext(state);
    return result;
}
