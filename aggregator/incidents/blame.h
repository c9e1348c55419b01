/* blame.h: explains the troubled circuits by few causes.
 *
 * A suspect is credible if nearly all the links that depend on it are in trouble. The smallest set of
 * credible suspects that covers the circuits is a set cover, which the usual greedy choice comes close to. A
 * circuit that none covers is its own cause. */
#pragma once

#include "incidents/evidence.h"

/* Sets `blamed` in each new circuit of evidence that has been weighed. */
void kbn_blame(kbn_evidence *evidence);
