#include "kbn/router/daemon/dead_letter_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/hash.h"
#include "kbn/base/text.h"
#include "kbn/model/json.h"
#include "kbn/net/base64.h"

enum { FORMAT_VERSION = 1, ROTATE_BYTES = 32 << 20, LOCK_TRIES = 50, LOCK_GAP_US = 1000 };
/* JSON escapes the quotes in a string, so this stands only at the start of a letter. */
#define LETTER_START "{\"version\":"

const char *const kbn_letter_file_names[KBN_LETTER_FILES] = {"set-aside.jsonl.1", "set-aside.jsonl"};

static char *path_of(const char *folder, size_t file) {
    return kbn_format("%s/%s", folder, kbn_letter_file_names[file]);
}

/* ---- Appending ---- */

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

/* The lock keeps kbnctl from deleting the file meanwhile. It holds it for three system calls, so one that
 * holds it longer has been stopped, and the router must not wait for that. */
static int open_newest(const char *path, struct stat *facts) {
    for (;;) {
        int file = open(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (file < 0)
            return -1;
        for (int i = 0; i < LOCK_TRIES && flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; i++)
            usleep(LOCK_GAP_US);
        if (fstat(file, facts) != 0)
            *facts = (struct stat){.st_nlink = 1};
        if (facts->st_nlink)
            return file;
        close(file);
    }
}

static FILE *open_stream(const char *path, bool may_write) {
    int file = open(path, (may_write ? O_RDWR : O_RDONLY) | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return file < 0 ? NULL : fdopen(file, "r");
}

static bool rotate(const char *path, const char *older, size_t *dropped) {
    KBN_AUTO(kbn_letter_reader_close) kbn_letter_reader reader = {.files = {open_stream(older, false)}};
    if (rename(path, older) != 0)
        return false;
    while (kbn_letter_reader_next(&reader))
        *dropped += reader.size > 0;
    return true;
}

static bool append_line(const char *folder, const kbn_buffer *line, size_t *dropped) {
    KBN_AUTO_FREE char *older = path_of(folder, 0), *path = path_of(folder, 1);
    struct stat facts;
    int file = open_newest(path, &facts);
    if (file < 0)
        return false;
    /* A crash or a full disk may have cut the last line short. */
    char last = '\n';
    bool is_torn = facts.st_size && pread(file, &last, 1, facts.st_size - 1) == 1 && last != '\n';
    bool written = (!is_torn || kbn_write_all(file, "\n", 1)) &&
                   kbn_write_all(file, line->data, line->size) &&
                   (lseek(file, 0, SEEK_END) < ROTATE_BYTES || rotate(path, older, dropped));
    int cause = errno;
    close(file);
    errno = cause;
    return written;
}

bool kbn_dead_letter_file_append(const char *folder, const kbn_refusal *refusal, int64_t wall_ms,
                                 size_t *dropped) {
    const kbn_message *message = refusal->message;
    json_auto_t *letter = json_object();
    json_object_set_new(letter, "version", json_integer(FORMAT_VERSION));
    json_object_set_new(letter, "time", json_string(kbn_time_format(wall_ms).text));
    json_object_set_new(letter, "qos", json_integer(message->qos));
    json_object_set_new(letter, "retain", json_boolean(message->retain));
    if (message->expires)
        json_object_set_new(letter, "expiry_s", json_integer(message->expiry_s));
    bool is_whole = kbn_utf8_valid(message->topic, strlen(message->topic));
    json_object_set_new(letter, "resendable", json_boolean(refusal->by_broker && is_whole));
    json_object_set_new(letter, "origin", text_of(refusal->origin));
    json_object_set_new(letter, "topic", text_of(message->topic));
    json_object_set_new(letter, "reason", text_of(refusal->reason));
    json_object_set_new(letter, "properties", base64_of(message->properties, message->properties_size));
    json_object_set_new(letter, "payload", base64_of(message->payload, message->payload_size));
    KBN_AUTO_BUFFER line = {0};
    kbn_json_write(letter, &line);
    kbn_buffer_add_char(&line, '\n');
    return append_line(folder, &line, dropped);
}

/* ---- One letter ---- */

static bool read_message(const json_t *json, kbn_letter *letter) {
    kbn_message *message = &letter->message;
    const json_t *qos = json_object_get(json, "qos"), *expiry = json_object_get(json, "expiry_s");
    json_int_t level = json_is_integer(qos) ? json_integer_value(qos) : -1;
    json_int_t expiry_s = json_integer_value(expiry);
    *message = (kbn_message){.topic = kbn_arena_strdup(&letter->arena, kbn_json_text(json, "topic")),
                             .qos = (int)level,
                             .retain = json_is_true(json_object_get(json, "retain")),
                             .expires = expiry != NULL,
                             .expiry_s = (uint32_t)expiry_s};
    return message->topic && *message->topic && level >= 0 && level <= 2 && expiry_s >= 0 &&
           expiry_s <= UINT32_MAX &&
           kbn_base64_decode(kbn_json_text(json, "properties"), &letter->arena, &message->properties,
                             &message->properties_size) &&
           kbn_base64_decode(kbn_json_text(json, "payload"), &letter->arena, &message->payload,
                             &message->payload_size);
}

/* The first release did not say. Its router had only this one reason of its own. */
static bool is_resendable(const json_t *json, const kbn_letter *letter) {
    const json_t *said = json_object_get(json, "resendable");
    if (said)
        return json_is_true(said);
    return !kbn_text_starts_with(letter->reason, "it is over 16 MiB");
}

static bool read_letter(const json_t *json, kbn_letter *letter) {
    const char *time = kbn_json_text(json, "time");
    letter->origin = kbn_arena_strdup(&letter->arena, kbn_json_text(json, "origin"));
    letter->reason = kbn_arena_strdup(&letter->arena, kbn_json_text(json, "reason"));
    if (json_integer_value(json_object_get(json, "version")) != FORMAT_VERSION || !time || !letter->origin ||
        !letter->reason || !kbn_time_parse(time, &letter->wall_ms, NULL) || !read_message(json, letter))
        return false;
    if (!is_resendable(json, letter))
        letter->flaw = "the router refused it, not the broker, so its publisher must send it again";
    return true;
}

kbn_letter kbn_letter_parse(const char *text, size_t size) {
    kbn_letter letter = {0};
    json_auto_t *json = json_loadb(text, size, 0, NULL);
    if (read_letter(json, &letter))
        return letter;
    kbn_letter_free(&letter);
    static const char damaged[] = "its line is damaged, or of a later release";
    return (kbn_letter){.reason = damaged, .flaw = damaged};
}

void kbn_letter_free(kbn_letter *letter) {
    kbn_arena_free(&letter->arena);
}

const char *kbn_letter_prepare(kbn_letter *letter, int64_t now_wall_ms) {
    if (letter->flaw || !letter->message.expires)
        return letter->flaw;
    int64_t waited_s = KBN_MAX(now_wall_ms - letter->wall_ms, 0) / 1000;
    if (waited_s >= letter->message.expiry_s)
        return "its expiry interval has ended";
    letter->message.expiry_s -= (uint32_t)waited_s;
    return NULL;
}

/* ---- Going through them ---- */

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The newer is opened first, so if the router renames it meanwhile, it is opened twice and never missed. */
bool kbn_letter_reader_open(kbn_letter_reader *reader, const char *folder, bool may_remove, kbn_error *err) {
    *reader = (kbn_letter_reader){0};
    struct stat facts[KBN_LETTER_FILES] = {0};
    for (size_t i = KBN_LETTER_FILES; i--;) {
        KBN_AUTO_FREE char *path = path_of(folder, i);
        reader->files[i] = open_stream(path, may_remove);
        if (reader->files[i] ? fstat(fileno(reader->files[i]), &facts[i]) != 0 : errno != ENOENT)
            return kbn_fail_errno(err, "cannot open %s", path);
    }
    if (reader->files[0] && is_same_file(&facts[0], &facts[1]))
        reader->file = 1;
    return true;
}

/* A last line without its end is still being written. */
static bool read_line(kbn_letter_reader *reader) {
    for (; reader->file < KBN_LETTER_FILES; reader->file++) {
        FILE *file = reader->files[reader->file];
        if (!file)
            continue;
        reader->line_offset = ftello(file);
        ssize_t size = getline(&reader->line, &reader->line_capacity, file);
        if (size <= 0 || reader->line[size - 1] != '\n')
            continue;
        reader->line_size = (size_t)size - 1;
        reader->next = 0;
        return true;
    }
    return false;
}

/* The first release went on in the same line after one that was cut short. */
bool kbn_letter_reader_next(kbn_letter_reader *reader) {
    if (reader->next >= reader->line_size && !read_line(reader))
        return false;
    const char *start = reader->line + reader->next, *end = reader->line + reader->line_size;
    const char *later =
        start < end ? memmem(start + 1, (size_t)(end - start - 1), LETTER_START, strlen(LETTER_START)) : NULL;
    size_t size = (size_t)((later ? later : end) - start);
    uint64_t hash = kbn_hash((uint64_t)reader->line_offset + reader->next, start, size);
    (void)snprintf(reader->id, sizeof reader->id, "%0*" PRIx64, KBN_LETTER_ID_DIGITS,
                   hash >> (64 - 4 * KBN_LETTER_ID_DIGITS));
    reader->next += size;
    reader->text = start;
    /* Its first byte counts, so a letter is gone even if a crash has cut its removal short. */
    reader->size = size && *start != ' ' ? size : 0;
    return true;
}

bool kbn_letter_reader_remove(const kbn_letter_reader *reader, kbn_error *err) {
    KBN_AUTO_FREE char *blanks = memset(kbn_alloc(reader->size, 1), ' ', reader->size);
    off_t offset = reader->line_offset + (reader->text - reader->line);
    return pwrite(fileno(reader->files[reader->file]), blanks, reader->size, offset) ==
               (ssize_t)reader->size ||
           kbn_fail_errno(err, "cannot write to %s", kbn_letter_file_names[reader->file]);
}

void kbn_letter_reader_close(kbn_letter_reader *reader) {
    for (size_t i = 0; i < KBN_LETTER_FILES; i++)
        if (reader->files[i])
            (void)fclose(reader->files[i]);
    free(reader->line);
    *reader = (kbn_letter_reader){0};
}

/* The router renames the newer file under its lock, so that one guards both names. */
static void delete_if_blank(const char *folder, size_t which) {
    KBN_AUTO_FREE char *path = path_of(folder, which), *newest = path_of(folder, 1);
    KBN_AUTO(kbn_letter_reader_close) kbn_letter_reader reader = {0};
    struct stat before, now;
    reader.files[which] = open_stream(path, false);
    if (!reader.files[which] || fstat(fileno(reader.files[which]), &before) != 0)
        return;
    while (kbn_letter_reader_next(&reader))
        if (reader.size)
            return;
    /* A letter that was being written, or a failure to read, leaves the reader short of the end. */
    if (reader.line_offset != before.st_size)
        return;
    int lock = open(newest, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if ((lock < 0 || flock(lock, LOCK_EX) == 0) && lstat(path, &now) == 0 && is_same_file(&before, &now) &&
        now.st_size == before.st_size)
        unlink(path);
    if (lock >= 0)
        close(lock);
}

void kbn_dead_letter_files_tidy(const char *folder) {
    for (size_t i = 0; i < KBN_LETTER_FILES; i++)
        delete_if_blank(folder, i);
}
