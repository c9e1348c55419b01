#include "resender.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/base/text.h"

enum { REVIEW_GAP_MS = 500, LINES_IN_A_STEP = 200, MAX_REQUEST_BYTES = 16 << 20 };

struct kbn_resender {
    char *folder, *request_path;
    kbn_pipeline *pipeline;
    int64_t next_review_ms;
    bool is_stopping;
    /* The rest is of the request that it is working on. */
    int request, answers; /* Both are -1 if there is none. */
    kbn_buffer lines;
    kbn_table ids; /* Its values point into the lines. */
    kbn_letter_reader reader;
    bool is_with_broker; /* The reader's present letter is. */
};

kbn_resender *kbn_resender_new(const char *folder, kbn_pipeline *pipeline) {
    kbn_resender *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_resender){.folder = kbn_strdup(folder),
                           .request_path = kbn_format("%s/" KBN_RESEND_REQUEST, folder),
                           .pipeline = pipeline,
                           .request = -1,
                           .answers = -1};
    return self;
}

static void forget_request(kbn_resender *self) {
    if (self->request >= 0)
        close(self->request);
    if (self->answers >= 0)
        close(self->answers);
    self->request = self->answers = -1;
    kbn_table_clear(&self->ids, NULL);
    kbn_buffer_free(&self->lines);
    kbn_letter_reader_close(&self->reader);
}

void kbn_resender_free(kbn_resender *self) {
    if (!self)
        return;
    forget_request(self);
    free(self->folder);
    free(self->request_path);
    free(self);
}

/* kbnctl takes its request back by deleting it. */
static bool is_still_wanted(const kbn_resender *self) {
    struct stat facts;
    return fstat(self->request, &facts) == 0 && facts.st_nlink;
}

static void end_request(kbn_resender *self) {
    if (is_still_wanted(self))
        unlink(self->request_path);
    forget_request(self);
}

static void look_for_request(kbn_resender *self) {
    self->request = open(self->request_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (self->request < 0)
        return;
    KBN_AUTO_FREE char *path = kbn_format("%s/" KBN_RESEND_ANSWER, self->folder);
    self->answers = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    kbn_error err;
    if (!(self->answers >= 0 || kbn_fail_errno(&err, "cannot write %s", path)) ||
        !kbn_file_read(self->request_path, MAX_REQUEST_BYTES, &self->lines, &err) ||
        !kbn_letter_reader_open(&self->reader, self->folder, true, &err)) {
        kbn_log_error("cannot resend: %s", err.text);
        end_request(self);
        return;
    }
    char *rest = self->lines.data;
    for (char *id; (id = strsep(&rest, "\n"));)
        kbn_table_put_text(&self->ids, id, id);
}

/* Without a `refusal`, the letter is gone. */
static void answer(const kbn_resender *self, const char *refusal) {
    KBN_AUTO_FREE char *line =
        kbn_format("%s%s%s", self->reader.id, refusal ? " " : "", refusal ? refusal : "");
    kbn_text_make_plain(line);
    if (dprintf(self->answers, "%s\n", line) < 0)
        kbn_log_warning("cannot tell kbnctl of a resend: %s", line);
}

/* Returns false while the broker has not answered. */
static bool take_result(kbn_resender *self) {
    const kbn_resend *resend = kbn_core_latest_resend(kbn_pipeline_core(self->pipeline));
    if (resend->state == KBN_RESEND_PENDING)
        return false;
    self->is_with_broker = false;
    kbn_error err = resend->refusal;
    if (resend->state == KBN_RESEND_TAKEN && !kbn_letter_reader_remove(&self->reader, &err))
        kbn_fail_within(&err, "the broker has taken it, so discard it");
    answer(self, *err.text ? err.text : NULL);
    return true;
}

static void resend_present(kbn_resender *self, int64_t now_wall_ms) {
    KBN_AUTO(kbn_letter_free)
    kbn_letter letter = kbn_letter_parse(self->reader.text, self->reader.size);
    const char *flaw = kbn_letter_prepare(&letter, now_wall_ms);
    if (flaw) {
        answer(self, flaw);
        return;
    }
    kbn_core_resend(kbn_pipeline_core(self->pipeline), &letter.message);
    self->is_with_broker = true;
}

void kbn_resender_stop(kbn_resender *self) {
    self->is_stopping = true;
}

int64_t kbn_resender_step(kbn_resender *self, kbn_instant now) {
    if (self->request < 0 && now.steady_ms >= self->next_review_ms) {
        self->next_review_ms = now.steady_ms + REVIEW_GAP_MS;
        look_for_request(self);
    }
    if (self->request < 0 || (self->is_with_broker && !take_result(self)) || self->is_stopping)
        return KBN_NEVER;
    for (int lines = 0; lines < LINES_IN_A_STEP && !self->is_with_broker; lines++) {
        if (!is_still_wanted(self) || !kbn_letter_reader_next(&self->reader)) {
            end_request(self);
            return KBN_NEVER;
        }
        if (self->reader.size && kbn_table_get_text(&self->ids, self->reader.id))
            resend_present(self, now.wall_ms);
    }
    return now.steady_ms;
}
