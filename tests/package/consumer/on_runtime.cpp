#include <towpath/runtime/thread_pool.hpp>

int main() {
  const towpath::ThreadPool pool{1};
  return pool.submit([] { return 6 * 7; }).get() == 42 ? 0 : 1;
}
