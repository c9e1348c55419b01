/* embedded.h: the files of xsl/, which the build puts into the program. */
#pragma once

typedef struct {
    const char *name; /* It has no folder, and is NULL after the last file. */
    const char *text;
} kbn_embedded_file;

extern const kbn_embedded_file kbn_embedded_files[];
