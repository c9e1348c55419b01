/* answer.h: the ways to answer a request, each in the format that it asked for. Those that return a bool
 * without taking an error return true, so that a handler can end with `return kbn_answer_...`. */
#pragma once

#include "request.h"

/* Calls `handler`, and answers with its error if it fails. */
void kbn_run_handler(kbn_request *request, kbn_handler *handler);

bool kbn_answer_document(kbn_request *request, const xmlNode *root);
/* `target` is relative to the portal's root. One that could lead elsewhere goes to the home page. */
bool kbn_answer_redirect(kbn_request *request, const char *target);
/* Waits for the disk, and for the peers' disks if settings may have changed. Then a form with a "return"
 * field is sent there, and any other request gets `request->document`, or 204 without one. */
bool kbn_answer_when_stored(kbn_request *request);
/* Answers with what `job` writes, which gets the request as its context. Unless it is `quick`, the job runs
 * in a child process for at most `limit_ms`. */
bool kbn_answer_job(kbn_request *request, kbn_isolated_job *job, bool quick, int64_t limit_ms,
                    kbn_error *err);
/* Answers with `request->output`, or with the error if there is one. It can serve as a kbn_done. */
void kbn_answer_output(void *request, const kbn_error *err);

/* Answers with the status that suits the error's fault. */
void kbn_answer_error(kbn_request *request, const kbn_error *err);
void kbn_answer_refusal(kbn_request *request, unsigned status, const char *message);
/* Answers with 409, and with the version that a request needs to overrule the conflict. */
void kbn_answer_conflict(kbn_request *request, const char *message, const char *version);
