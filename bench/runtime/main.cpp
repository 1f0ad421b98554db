// Channels against Go's, oneTBB's and moodycamel's; the pool against oneTBB and a plain one.

#include "measure.hpp"

int main(int argc, char** argv) {
  const bench::Suite suite{argc, argv};
  bench::compare_channels(suite);
  bench::compare_pools(suite);
}
