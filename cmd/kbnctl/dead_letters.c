/* Works on the dead letters in a router's folder. The router itself resends them, since it would take what
 * any other client publishes for new messages of its site, and send those on. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "data_folder.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "kbn/router/daemon/dead_letter_file.h"
#include "output.h"

enum { SILENCE_MS = 30000, POLL_US = 50000 };

/* Which letters are meant. */
typedef struct {
    const char *folder;
    const char *origin, *filter;
    kbn_table ids; /* If it has any, only these. Each value is its key. */
} selection;

typedef bool letter_action(void *context, const kbn_letter_reader *reader, const kbn_letter *letter,
                           kbn_error *err);

static bool is_selected(const selection *wanted, const kbn_letter *letter) {
    const char *topic = letter->message.topic;
    return (!wanted->origin || kbn_text_equal(wanted->origin, letter->origin)) &&
           (!wanted->filter || (topic && kbn_topic_matches(wanted->filter, topic)));
}

static bool for_each_letter(const selection *wanted, bool may_remove, letter_action *act, void *context,
                            kbn_error *err) {
    KBN_AUTO(kbn_letter_reader_close) kbn_letter_reader reader = {0};
    if (!kbn_letter_reader_open(&reader, wanted->folder, may_remove, err))
        return false;
    while (kbn_letter_reader_next(&reader)) {
        if (!reader.size || (kbn_table_count(&wanted->ids) && !kbn_table_get_text(&wanted->ids, reader.id)))
            continue;
        KBN_AUTO(kbn_letter_free)
        kbn_letter letter = kbn_letter_parse(reader.text, reader.size);
        if (is_selected(wanted, &letter) && !act(context, &reader, &letter, err))
            return false;
    }
    return true;
}

static const char *letters_in_words(size_t count) {
    return count == 1 ? "message" : "messages";
}

/* ---- list ---- */

static void set_plain(xmlNode *row, const char *name, const char *text) {
    KBN_AUTO_FREE char *copy = kbn_strdup(text);
    if (copy)
        kbn_text_make_plain(copy);
    kbn_set_text(row, name, copy);
}

static bool add_row(void *rows, const kbn_letter_reader *reader, const kbn_letter *letter, kbn_error *err) {
    (void)err;
    xmlNode *row = kbn_element_add(rows, "message");
    kbn_set_text(row, "id", reader->id);
    if (letter->origin) {
        kbn_set_time(row, "time", letter->wall_ms);
        set_plain(row, "origin", letter->origin);
        set_plain(row, "topic", letter->message.topic);
        kbn_set_integer(row, "qos", letter->message.qos);
        kbn_set_flag(row, "retain", letter->message.retain);
        kbn_set_integer(row, "bytes", (int64_t)letter->message.payload_size);
    }
    kbn_set_flag(row, "resendable", !letter->flaw);
    set_plain(row, "cause", letter->reason);
    return true;
}

static bool list(const kbnctl *ctl, const selection *wanted, kbn_error *err) {
    static const kbnctl_column columns[] = {
        {"id", "ID", KBNCTL_TEXT, false},         {"time", "AGE", KBNCTL_AGE, false},
        {"origin", "ORIGIN", KBNCTL_TEXT, false}, {"topic", "TOPIC", KBNCTL_TEXT, false},
        {"qos", "QOS", KBNCTL_EXACT, false},      {"bytes", "SIZE", KBNCTL_BYTES, false},
        {"cause", "CAUSE", KBNCTL_TEXT, false}};
    KBN_AUTO_DOCUMENT *rows = kbn_document_new("dead-letters");
    kbn_element_lists(rows, "message");
    if (!for_each_letter(wanted, false, add_row, rows, err))
        return false;
    kbnctl_print(ctl, rows, &(kbnctl_table){KBNCTL_COLUMNS(columns), .when_empty = "No dead letters."});
    return true;
}

/* ---- discard and resend ---- */

static bool note_id(void *ids, const kbn_letter_reader *reader, const kbn_letter *letter, kbn_error *err) {
    (void)letter, (void)err;
    kbn_strings_add(ids, reader->id);
    return true;
}

/* A mistyped id changes nothing. */
static bool find_ids(const selection *wanted, kbn_strings *ids, kbn_error *err) {
    if (!for_each_letter(wanted, false, note_id, ids, err))
        return false;
    KBN_TABLE_EACH (const char, id, wanted->ids)
        if (!kbn_strings_has(ids, id))
            return kbn_fail(
                err, "there is no dead letter \"%.40s\"; \"kbnctl dead-letters list\" shows the ids", id);
    return true;
}

static bool remove_letter(void *count, const kbn_letter_reader *reader, const kbn_letter *letter,
                          kbn_error *err) {
    (void)letter;
    ++*(size_t *)count;
    return kbn_letter_reader_remove(reader, err);
}

static bool discard(const selection *wanted, kbn_error *err) {
    size_t count = 0;
    if (!for_each_letter(wanted, true, remove_letter, &count, err))
        return false;
    printf("Discarded %zu %s.\n", count, letters_in_words(count));
    return true;
}

/* Waits until the router has deleted the request. It fails once the answers have stopped growing. */
static bool await_router(const char *request, const char *answers, kbn_error *err) {
    off_t seen = 0;
    for (int64_t end_ms = kbn_steady_ms() + SILENCE_MS; access(request, F_OK) == 0; usleep(POLL_US)) {
        struct stat facts;
        if (stat(answers, &facts) == 0 && facts.st_size != seen) {
            seen = facts.st_size;
            end_ms = kbn_steady_ms() + SILENCE_MS;
        }
        if (kbn_steady_ms() >= end_ms)
            return kbn_fail(err,
                            "the router does not go on; check that it runs with this folder, and reaches "
                            "its broker");
    }
    return true;
}

/* Prints why each letter stays, and returns how many are gone. */
static size_t read_answers(const char *path) {
    KBN_AUTO_BUFFER lines = {0};
    size_t taken = 0;
    kbn_file_read(path, SIZE_MAX / 2, &lines, NULL);
    char *rest = lines.data;
    for (char *line; (line = strsep(&rest, "\n")) && rest;) {
        if (strlen(line) > KBN_LETTER_ID_DIGITS)
            fprintf(stderr, "%.*s stays:%s\n", KBN_LETTER_ID_DIGITS, line, line + KBN_LETTER_ID_DIGITS);
        else
            taken++;
    }
    return taken;
}

static bool resend(const char *folder, const kbn_strings *ids, kbn_error *err) {
    KBN_AUTO_FREE char *request = kbn_format("%s/" KBN_RESEND_REQUEST, folder);
    KBN_AUTO_FREE char *answers = kbn_format("%s/" KBN_RESEND_ANSWER, folder);
    KBN_AUTO_BUFFER lines = {0};
    KBN_EACH (id, *ids)
        kbn_buffer_printf(&lines, "%s\n", *id);
    unlink(answers);
    /* Root may be writing it for the router's user. The folder keeps others out. */
    if (ids->count && !kbn_file_replace(request, lines.data, lines.size, 0644, err))
        return false;
    bool has_ended = await_router(request, answers, err);
    unlink(request);
    size_t taken = read_answers(answers);
    unlink(answers);
    printf("The broker took %zu of %zu %s.\n", taken, ids->count, letters_in_words(ids->count));
    return has_ended &&
           (taken == ids->count ||
            kbn_fail(err, "the others are kept; mend the cause and resend them, or discard them"));
}

static bool change(const selection *wanted, bool resends, kbn_error *err) {
    int lock = kbn_folder_lock(wanted->folder, err);
    if (lock < 0)
        return err->fault == KBN_FAULT_UNAVAILABLE
                   ? kbn_fail(err, "another kbnctl is working on these dead letters; wait until it has ended")
                   : false;
    /* A kbnctl that was interrupted has left its request, and the router must not go on with that. */
    KBN_AUTO_FREE char *request = kbn_format("%s/" KBN_RESEND_REQUEST, wanted->folder);
    unlink(request);
    KBN_AUTO(kbn_strings_free) kbn_strings ids = {0};
    bool done =
        find_ids(wanted, &ids, err) && (resends ? resend(wanted->folder, &ids, err) : discard(wanted, err));
    kbn_dead_letter_files_tidy(wanted->folder);
    close(lock);
    return done;
}

/* ---- The command ---- */

/* The service's folder is tried after the one that a router has by default. */
static char *find_folder(const char *config, const char *site, kbn_error *err) {
    char *own = kbn_data_folder_default("kbn-router", config, site, NULL);
    if (own && access(own, F_OK) == 0)
        return own;
    free(own);
    char *services = kbn_format("/var/lib/kbn-router/%s", site);
    if (access(services, F_OK) == 0)
        return services;
    free(services);
    kbn_fail(err,
             "found no folder of the router of %s; run this on its host as root or as its user, or give "
             "the folder as --data",
             site);
    return NULL;
}

static bool check_folder(const char *folder, kbn_error *err) {
    KBN_AUTO_FREE char *log = kbn_format("%s/log", folder);
    KBN_AUTO_FREE char *letters = kbn_format("%s/%s", folder, kbn_letter_file_names[KBN_LETTER_FILES - 1]);
    if (access(letters, F_OK) == 0 || access(log, F_OK) == 0)
        return true;
    if (errno == EACCES)
        return kbn_fail(err, "cannot read %s; run this as root, or as the router's user", folder);
    return kbn_fail(err, "%s is not a router's folder; give the one that the router has as --data", folder);
}

int kbnctl_dead_letters(kbnctl *ctl, int argc, char **argv) {
    const char *config = "mesh.conf", *site = NULL, *data = NULL;
    bool all = false;
    selection wanted = {0};
    const kbn_option options[] = {
        {"broker", "NAME", "the site, whose router's folder is then found", .value = &site},
        {"config", "FILE", "the mesh file, as its router was given it (default: mesh.conf)",
         .value = &config},
        {"data", "DIR", "the router's folder, if it was given one", .value = &data},
        {"origin", "BROKER", "only the messages from this site", .value = &wanted.origin},
        {"topic", "FILTER", "only those whose topic matches", .value = &wanted.filter},
        {"all", NULL, "discard needs this, unless it is told which", .flag = &all},
    };
    kbn_command_line line = {
        .name = "kbnctl dead-letters",
        .synopsis = "list | resend [ID...] | discard [ID...]",
        .about = "Works on the messages that a site's broker has refused. Run it on that router's host.\n"
                 "The running router resends them, and removes each once the broker has taken it.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .least_arguments = 1,
        .most_arguments = SIZE_MAX};
    if (!kbnctl_parse(ctl, KBNCTL_FORMATS | KBNCTL_NO_PROFILE, line, argc, argv))
        return ctl->exit_code;
    const char *verb = kbnctl_argument(ctl, 0);
    bool lists = strcmp(verb, "list") == 0, resends = strcmp(verb, "resend") == 0;
    kbn_error err;
    if (!lists && !resends && strcmp(verb, "discard") != 0)
        return kbn_usage_error(line.name, "write list, resend or discard, not \"%s\"", verb);
    if (!site && !data)
        return kbn_usage_error(line.name, "name the site with --broker, or its router's folder with --data");
    if (wanted.filter && !kbn_topic_filter_check(wanted.filter, &err))
        return kbn_usage_error(line.name, "--topic: %s", err.text);
    if (!lists && !resends && !all && !wanted.origin && !wanted.filter && ctl->arguments.count == 1)
        return kbn_usage_error(line.name, "say which to discard: by id, --origin or --topic, or --all");
    KBN_AUTO_FREE char *folder = data ? kbn_strdup(data) : find_folder(config, site, &err);
    if (!folder || !check_folder(folder, &err))
        return kbnctl_fail(ctl, &err);
    wanted.folder = folder;
    for (size_t i = 1; i < ctl->arguments.count; i++)
        kbn_table_put_text(&wanted.ids, ctl->arguments.items[i], ctl->arguments.items[i]);
    bool done = lists ? list(ctl, &wanted, &err) : change(&wanted, resends, &err);
    kbn_table_clear(&wanted.ids, NULL);
    return done ? KBN_EXIT_OK : kbnctl_fail(ctl, &err);
}
