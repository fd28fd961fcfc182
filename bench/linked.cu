#include "launches.cuh"

void bench::launch_linked(const job& j) { launch_bare(j, false); }
