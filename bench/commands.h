/* commands.h: kbn-bench's commands. Each gets its name in argv[0], and returns the exit code. */
#pragma once

#include "kbn/base/options.h"

int kbn_bench_capture(int argc, char **argv);
int kbn_bench_compare(int argc, char **argv);
int kbn_bench_convert(int argc, char **argv);
int kbn_bench_feed(int argc, char **argv);
int kbn_bench_format(int argc, char **argv);
int kbn_bench_kbn(int argc, char **argv);
int kbn_bench_load(int argc, char **argv);
int kbn_bench_match(int argc, char **argv);
int kbn_bench_nats_traffic(int argc, char **argv);
int kbn_bench_rete(int argc, char **argv);
int kbn_bench_rules(int argc, char **argv);
int kbn_bench_traffic(int argc, char **argv);

/* Returns the exit code for a command's result, and logs `err` if the command failed. */
int kbn_bench_exit_code(bool succeeded, const kbn_error *err);
/* Reads an option's number, and leaves `*value` alone if `text` is NULL. On failure it prints the error
 * and returns false. */
bool kbn_bench_number(const char *option, const char *text, int64_t least, int64_t most, int64_t *value);
