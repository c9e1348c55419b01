#include "kbn/base/random.h"

#include <math.h>
#include <sys/random.h>

#include "kbn/base/clock.h"

kbn_random kbn_random_from_system(void) {
    kbn_random random;
    if (getrandom(&random.state, sizeof random.state, GRND_NONBLOCK) != sizeof random.state)
        random.state = (uint64_t)kbn_steady_ns() ^ (uint64_t)kbn_wall_ms() << 20;
    return random;
}

uint64_t kbn_random_next(kbn_random *random) {
    uint64_t mixed = random->state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31;
}

uint64_t kbn_random_below(kbn_random *random, uint64_t limit) {
    return kbn_random_next(random) % limit;
}

double kbn_random_unit(kbn_random *random) {
    return (double)(kbn_random_next(random) >> 11) * 0x1p-53;
}

double kbn_random_normal(kbn_random *random) {
    double radius = sqrt(-2 * log(1 - kbn_random_unit(random)));
    return radius * cos(2 * M_PI * kbn_random_unit(random));
}

bool kbn_random_chance(kbn_random *random, double probability) {
    return kbn_random_unit(random) < probability;
}
