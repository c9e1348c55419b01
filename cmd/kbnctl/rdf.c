#include "kbn/knowledge/rdf.h"

#include <stdio.h>
#include <string.h>

#include "commands.h"

int kbnctl_rdf(kbnctl *ctl, int argc, char **argv) {
    const char *base = NULL, *entail = NULL;
    const kbn_option options[] = {
        {"base", "IRI", "where relative IRIs start (default: each file's own)", .value = &base},
        {"entail", "LEVEL", "add what follows: basic, or full as the daemons do", .value = &entail},
    };
    kbn_command_line line = {
        .name = "kbnctl rdf",
        .synopsis = "[OPTIONS] FILE...",
        .about = "Merges files of Turtle, N-Triples and RDF/XML, and prints them as N-Triples.\n"
                 "\"-\" is standard input.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .least_arguments = 1,
        .most_arguments = SIZE_MAX};
    if (!kbnctl_parse(ctl, 0, line, argc, argv))
        return ctl->exit_code;
    bool full = entail && strcmp(entail, "full") == 0;
    if (entail && !full && strcmp(entail, "basic") != 0)
        return kbn_usage_error(line.name, "--entail is basic or full, not \"%s\"", entail);
    KBN_AUTO_BUFFER text = {0};
    kbn_error err;
    if (base && !kbn_iri_resolve(NULL, base, &text, &err))
        return kbn_usage_error(line.name, "--base: %s", err.text);

    KBN_AUTO_RDF_GRAPH graph = kbn_rdf_graph_make();
    KBN_EACH (path, ctl->arguments)
        if (!kbn_rdf_graph_read(&graph, *path, base, &err))
            return kbnctl_fail(ctl, &err);
    if (entail && !kbn_rdf_graph_close(&graph, full ? KBN_ENTAIL_FULL : KBN_ENTAIL_BASIC, &err))
        return kbnctl_fail(ctl, &err);
    KBN_EACH (triple, graph.triples) {
        kbn_buffer_truncate(&text, 0);
        kbn_rdf_write_triple(&graph.terms, *triple, &text);
        if (fwrite(text.data, 1, text.size, stdout) != text.size)
            break; /* main() reports the failed write. */
    }
    return KBN_EXIT_OK;
}
