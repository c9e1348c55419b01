/* findings.h: what a conversion has to say about its input. The same words about many lines, as in the
 * files of a dozen factories, are said once. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/model/mosquitto.h"

/* A zeroed list is empty. */
typedef struct {
    kbn_table by_text;
} kbn_findings;

typedef struct {
    kbn_findings problems, notes; /* They mean what they do in kbn_conversion. */
} kbn_remarks;

/* Adds a finding about a line. It borrows `option`. A line of 0 means the file as a whole. */
void kbn_findings_add(kbn_findings *findings, const kbn_mosquitto_option *option, const char *format, ...)
    KBN_PRINTF(3, 4);
/* Moves the findings to `lines`, each as "FILE:LINE: text". */
void kbn_findings_take(kbn_findings *findings, kbn_strings *lines);
