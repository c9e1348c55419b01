/* kbnctl convert: reads one Mosquitto configuration for each site, and prints their bridges as a mesh file.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "commands.h"
#include "kbn/base/file.h"
#include "kbn/base/units.h"
#include "kbn/model/bridges.h"

enum { SHORTEST_MAX_AGE_MS = 100 };

typedef struct {
    KBN_ARRAY(kbn_site_file) sites;
    kbn_arena arena;
} inputs;

/* dublin.conf and dublin/mosquitto.conf are both dublin's. */
static const char *name_from_path(const char *path, kbn_arena *arena) {
    static const char *const usual[] = {"mosquitto", "etc", "config", ".", "..", "-"};
    const char *name = "local";
    for (char *rest = kbn_arena_strdup(arena, path), *part; (part = strsep(&rest, "/"));) {
        char *extension = rest ? NULL : strrchr(part, '.');
        if (extension)
            *extension = '\0';
        if (*part && kbn_word_find(usual, KBN_COUNT(usual), part) == KBN_COUNT(usual))
            name = part;
    }
    return name;
}

static bool read_site(inputs *self, char *argument, kbn_error *err) {
    char *path = argument;
    const char *name =
        argument[strcspn(argument, "=/")] == '=' ? strsep(&path, "=") : name_from_path(path, &self->arena);
    bool usable = kbn_name_check(name, NULL);
    KBN_EACH (site, self->sites)
        usable &= strcmp(site->name, name) != 0;
    if (!usable)
        return kbn_fail(err, "%s cannot be the site \"%s\"; give each a name of its own, as in dublin=%s",
                        path, name, path);
    KBN_APPEND(self->sites, (kbn_site_file){.name = name, .path = path});
    return kbn_mosquitto_read_copy(path, &self->sites.items[self->sites.count - 1].config, err);
}

static void inputs_free(inputs *self) {
    KBN_EACH (site, self->sites)
        kbn_mosquitto_free(&site->config);
    free(self->sites.items);
    kbn_arena_free(&self->arena);
}

/* Reads the result back, since bridges within their limits can still make a mesh file that is over its own.
 */
static bool check_readable(const kbn_buffer *text, kbn_error *err) {
    int descriptor = memfd_create("mesh", MFD_CLOEXEC);
    if (descriptor < 0)
        return kbn_fail_errno(err, "cannot check the mesh file");
    KBN_AUTO_FREE char *path = kbn_format("/proc/self/fd/%d", descriptor);
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    bool written = kbn_write_all(descriptor, text->data, text->size) ||
                   kbn_fail_errno(err, "cannot check the mesh file");
    if (written)
        kbn_mesh_free(kbn_mesh_load(path, NULL, &problems));
    close(descriptor);
    return written &&
           (!problems.count || kbn_fail(err, "the mesh file would be refused, which --force shows: %s",
                                        problems.lines.items[0]));
}

static bool convert(const kbn_strings *arguments, int64_t max_age_ms, bool force, kbn_error *err) {
    KBN_AUTO(inputs_free) inputs self = {0};
    KBN_EACH (argument, *arguments)
        if (!read_site(&self, *argument, err))
            return false;
    KBN_AUTO(kbn_conversion_free) kbn_conversion conversion = {0};
    bool converted = kbn_bridges_convert(self.sites.items, self.sites.count, max_age_ms, &conversion, err);
    KBN_EACH (note, conversion.notes)
        fprintf(stderr, "note: %s\n", *note);
    KBN_EACH (problem, conversion.problems)
        fprintf(stderr, "problem: %s\n", *problem);
    if (!converted)
        return false;
    if (conversion.problems.count && !force)
        return kbn_fail(err,
                        "the mesh would not deliver just what the bridges do; mend each problem above, or "
                        "take it as it is with --force");
    if (!force && !check_readable(&conversion.mesh, err))
        return false;
    fputs(kbn_buffer_text(&conversion.mesh), stdout);
    return true;
}

int kbnctl_convert(kbnctl *ctl, int argc, char **argv) {
    bool force = false;
    const char *max_age = NULL;
    const kbn_option options[] = {
        {"force", NULL, "print the mesh file even if it delivers otherwise than the bridges", .flag = &force},
        {"max-age", "DURATION",
         "how long a message may wait where the bridges would not queue it (default: 3s)", .value = &max_age},
    };
    kbn_command_line line = {
        .name = "kbnctl convert",
        .synopsis = "[OPTIONS] [NAME=]MOSQUITTO_CONF...",
        .about = "Prints a mesh file that delivers what the bridges in Mosquitto configurations do.\n"
                 "Give one for each site. If something cannot be carried over, it says why and exits with 1.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .least_arguments = 1,
        .most_arguments = KBN_MAX_MOSQUITTO_FILES};
    if (!kbnctl_parse(ctl, 0, line, argc, argv))
        return ctl->exit_code;
    kbn_error err;
    int64_t max_age_ms = KBN_DEFAULT_BRIDGE_MAX_AGE_MS;
    if (max_age && !kbn_parse_duration(max_age, &max_age_ms, &err))
        return kbn_usage_error(line.name, "--max-age: %s", err.text);
    if (max_age_ms < SHORTEST_MAX_AGE_MS)
        return kbn_usage_error(line.name, "--max-age: a flow's max_age is at least %dms",
                               SHORTEST_MAX_AGE_MS);
    return convert(&ctl->arguments, max_age_ms, force, &err) ? KBN_EXIT_OK : kbnctl_fail(ctl, &err);
}
