#pragma once

namespace towpath::detail {

inline void relax(unsigned times) noexcept {
  for (unsigned i = 0; i < times; ++i) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb" ::: "memory");
#else
    asm volatile("" ::: "memory");
#endif
  }
}

/// A few microseconds of looking again before going to sleep, which costs more than that. It never
/// yields: on a busy machine that gives away a whole time slice. Looks are far apart, so that the
/// other side gets a run of work done before we pull its cache lines away.
class Spin {
 public:
  /// Pauses, or says that it is time to sleep.
  bool again() noexcept {
    if (rounds_ == 0) return false;
    --rounds_;
    relax(pauses);
    return true;
  }

 private:
  static constexpr unsigned pauses = 32;
  unsigned rounds_ = 6;
};

}  // namespace towpath::detail
