#include "dead_letter_file.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kbn/base/clock.h"
#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/model/json.h"

enum { FORMAT_VERSION = 1, ROTATE_BYTES = 32 << 20 };

static json_t *base64_of(const void *bytes, size_t size) {
    KBN_AUTO_FREE unsigned char *text = kbn_alloc(size / 3 * 4 + 5, 1);
    size_t length = (size_t)EVP_EncodeBlock(text, bytes, (int)size);
    return json_stringn_nocheck((const char *)text, length);
}

/* A topic that is not UTF-8 is one reason for a refusal, and JSON cannot hold it as it is. */
static json_t *text_of(const char *text) {
    KBN_AUTO_FREE char *copy = kbn_strdup(text);
    if (!kbn_utf8_valid(copy, strlen(copy)))
        kbn_text_make_plain(copy);
    return json_string(copy);
}

static bool append_line(const char *folder, const kbn_buffer *line) {
    KBN_AUTO_FREE char *path = kbn_format("%s/set-aside.jsonl", folder), *older = kbn_format("%s.1", path);
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    bool written = kbn_write_all(file, line->data, line->size) &&
                   (lseek(file, 0, SEEK_END) < ROTATE_BYTES || rename(path, older) == 0);
    close(file);
    return written;
}

void kbn_dead_letter_file_append(const char *folder, const kbn_message *message, const char *origin,
                                 const char *reason) {
    json_auto_t *letter = json_object();
    json_object_set_new(letter, "version", json_integer(FORMAT_VERSION));
    json_object_set_new(letter, "time", json_string(kbn_time_format(kbn_wall_ms()).text));
    json_object_set_new(letter, "qos", json_integer(message->qos));
    json_object_set_new(letter, "retain", json_boolean(message->retain));
    json_object_set_new(letter, "origin", text_of(origin));
    json_object_set_new(letter, "topic", text_of(message->topic));
    json_object_set_new(letter, "reason", text_of(reason));
    json_object_set_new(letter, "properties", base64_of(message->properties, message->properties_size));
    json_object_set_new(letter, "payload", base64_of(message->payload, message->payload_size));
    KBN_AUTO_BUFFER line = {0};
    kbn_json_write(letter, &line);
    kbn_buffer_add_char(&line, '\n');
    if (!append_line(folder, &line))
        kbn_log_error("cannot keep a refused message in %s: %s", folder, strerror(errno));
}
