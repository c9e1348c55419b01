/* Serves the stylesheet, the script and the icon, which are built into the program. */
#include <string.h>

#include "embedded.h"
#include "pages.h"

bool kbn_get_asset(kbn_request *request, kbn_error *err) {
    const char *name = request->path + strlen("/assets/");
    for (const kbn_embedded_file *file = kbn_embedded_files; file->name; file++) {
        if (strcmp(file->name, name) == 0) {
            kbn_buffer_add_text(&request->output, file->text);
            kbn_answer_output(request, NULL);
            return true;
        }
    }
    return kbn_fail_as(err, KBN_FAULT_SYSTEM, "%s was not built into the program", name);
}
