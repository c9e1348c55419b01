/* runs.h: the two ways to run a scenario. Each prints its figures, and fails if a delivery was wrong. */
#pragma once

#include "vocabulary.h"

bool kbn_run_simulated(const kbn_scenario *scenario, const kbn_vocabulary *vocabulary, kbn_error *err);
bool kbn_run_live(const kbn_scenario *scenario, const kbn_vocabulary *vocabulary, kbn_error *err);
