#include "testing.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "kbn/base/file.h"

static kbn_strings scratch_paths;

void fail_with(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    fail();
    abort();
}

void assert_contains(const char *text, const char *part) {
    if (!text || !strstr(text, part))
        fail_with("\"%s\" is not in: %s", part, text ? text : "(null)");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_scratch(void) {
    KBN_EACH (path, scratch_paths)
        nftw(*path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    kbn_strings_free(&scratch_paths);
}

static const char *remember(char *path) {
    if (scratch_paths.count == 0)
        atexit(remove_scratch);
    KBN_APPEND(scratch_paths, path);
    return path;
}

const char *scratch_folder(void) {
    const char *parent = getenv("TMPDIR");
    char *path = kbn_format("%s/kbn-test-XXXXXX", parent ? parent : "/tmp");
    require(mkdtemp(path));
    return remember(path);
}

const char *scratch_file(const char *name, const char *text) {
    const char *path = remember(kbn_format("%s/%s", scratch_folder(), name));
    require(kbn_file_replace(path, text, strlen(text), 0600, NULL));
    return path;
}
