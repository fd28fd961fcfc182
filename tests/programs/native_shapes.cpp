// Stacks that are hard to remember rightly. The argument names one case, which ends the program if it fails.
#include <alloca.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "native_probe.hpp"

#define EXPECT(condition) ((condition) ? void() : fail(#condition, __LINE__))
#ifdef __clang__
#define OWN_FRAME [[gnu::noinline]]
#else
#define OWN_FRAME [[gnu::noipa]]
#endif

namespace {

using path = const library::native_path*;

#ifdef __x86_64__
constexpr bool remembers = true;
#else
constexpr bool remembers = false;
#endif

[[noreturn]] void fail(const char* condition, int line) {
  std::fprintf(stderr, "line %d: %s\n", line, condition);
  std::_Exit(1);
}

/// Keeps a loop from being unrolled into several call sites.
int opaque(int number) {
  asm volatile("" : "+r"(number));
  return number;
}

[[gnu::always_inline]] inline path kept(path taken) {
  KEEP_FRAME();
  return taken;
}

OWN_FRAME path leaf() { return kept(take_path()); }
OWN_FRAME path left() { return kept(leaf()); }
OWN_FRAME path right() { return kept(leaf()); }
OWN_FRAME path descend(int depth) { return kept(depth == 0 ? take_path() : descend(depth - 1)); }

void two_sites() {
  path (*const sites[])() = {left, right};
  path seen[2] = {};
  for (int round = 0; round < opaque(100); ++round) {
    errno = EDOM;
    const path taken = sites[opaque(round % 2)]();
    EXPECT(errno == EDOM && (opaque(round) < 2 || taken == seen[round % 2]));
    seen[round % 2] = taken;
  }
  EXPECT(!remembers || count_unwinds() == 2);
  print_path("left", seen[0]);
  print_path("right", seen[1]);
}

void many_hints() {
  std::set<path> seen;
  for (int round = 0; round < opaque(20'000); ++round)
    seen.insert(take_hinted_path(static_cast<unsigned>(round % 5000)));
  EXPECT(seen.size() == 1 && (!remembers || count_unwinds() <= 5000));
}

/// Ends at `floor` however deep it begins, and leaves what earlier calls wrote in between.
OWN_FRAME path reach_down(std::uintptr_t floor, int) {
  void* gap = alloca(reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - floor);
  asm volatile("" : : "r"(gap));
  return kept(leaf());
}

OWN_FRAME path reach_down_aligned(std::uintptr_t floor, int) {
  alignas(64) char aligned[64];
  void* gap = alloca(reinterpret_cast<std::uintptr_t>(aligned) - floor);
  asm volatile("" : : "r"(gap), "r"(aligned));
  return kept(leaf());
}

template <path (*last)(std::uintptr_t, int)>
OWN_FRAME path relay(std::uintptr_t floor, int depth) {
  // With one call site for both, a shallow stack has every return address of a deep one, live or left over.
  char padding[256];
  asm volatile("" : : "r"(padding));
  auto* next = depth == 0 ? last : relay<last>;
  asm volatile("" : "+r"(next));
  return kept(next(floor, depth - 1));
}

template <path (*last)(std::uintptr_t, int)>
void varying_frame() {
  const std::uintptr_t floor = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - 16'384;
  path seen[30] = {};
  for (int round = 0; round < opaque(30); ++round) seen[round] = relay<last>(floor, 2 - round % 3);
  for (int round = 0; round < 30; ++round)
    EXPECT(count_frames(seen[round]) == count_frames(seen[0]) - round % 3);
  EXPECT(!remembers || count_unwinds() == 3);
}

void recursion() {
  std::map<int, path> seen;
  for (int round = 0; round < opaque(600); ++round) {
    const path taken = descend(round % 300);
    EXPECT(seen.emplace(round % 300, taken).first->second == taken);
  }
  const int fitting = 128 - count_frames(seen[0]);
  print_path("full", seen[fitting]);
  print_path("over", seen[fitting + 1]);
  print_path("deep", seen[298]);
  print_path("deeper", seen[299]);
}

long mapped_pages() {
  std::FILE* sizes = std::fopen("/proc/self/statm", "r");
  char text[100];
  EXPECT(sizes != nullptr && std::fgets(text, sizeof text, sizes) != nullptr);
  std::fclose(sizes);
  return std::strtol(text, nullptr, 10);
}

void threads() {
  std::vector<std::vector<path>> seen(8);
  std::vector<std::thread> all;
  all.reserve(seen.size());
  for (auto& own : seen)
    all.emplace_back([&own] {
      for (int round = 0; round < opaque(500); ++round) {
        own.push_back(descend(round % 50));
        EXPECT(count_frames(own.back()) == count_frames(own.front()) + round % 50);
      }
    });
  for (auto& thread : all) thread.join();
  for (const auto& own : seen) EXPECT(own == seen[0]);
}

void endings() {
  static pthread_key_t key;
  pthread_key_create(&key, [](void*) {
    EXPECT(count_frames(leaf()) > 1);
    pthread_setspecific(key, &key);
  });
  long pages = 0;
  for (int round = 0; round < 100; ++round) {
    if (round == 10) pages = mapped_pages();
    std::thread([] {
      EXPECT(leaf() != nullptr);
      pthread_setspecific(key, &key);
    }).join();
  }
  EXPECT(mapped_pages() < pages + 100);
  EXPECT(count_frames(leaf()) > 1);
  std::atexit([] { print_path("at_exit", leaf()); });
}

path latest;
OWN_FRAME void take_latest() { latest = leaf(); }
OWN_FRAME void raise_left() { EXPECT(std::raise(SIGUSR1) == 0); }
OWN_FRAME void raise_right() { EXPECT(std::raise(SIGUSR1) == 0); }

void signals() {
  static char stack[1 << 16];
  const stack_t other{stack, 0, sizeof stack};
  struct sigaction action = {};
  action.sa_handler = [](int) { take_latest(); };
  action.sa_flags = SA_ONSTACK;
  EXPECT(sigaltstack(&other, nullptr) == 0 && sigaction(SIGUSR1, &action, nullptr) == 0);
  void (*const sites[])() = {raise_left, raise_right};
  for (int round = 0; round < opaque(4); ++round) {
    sites[opaque(round % 2)]();
    print_path(round % 2 == 0 ? "left" : "right", latest);
  }
}

OWN_FRAME void deep_in_fiber(std::uintptr_t floor) { latest = reach_down(floor, 0); }

/// The second fiber has the same stack pointer as the first, whose outer frames are no longer mapped.
void fibers() {
  constexpr std::size_t half = 1 << 17;
  static char* stack;
  stack =
      static_cast<char*>(mmap(nullptr, 2 * half, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  path seen[2] = {};
  for (int round = 0; round < opaque(2); ++round) {
    ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = {stack, 0, round == 0 ? 2 * half : half};
    fiber.uc_link = &home;
    makecontext(&fiber, [] { deep_in_fiber(reinterpret_cast<std::uintptr_t>(stack) + half / 2); }, 0);
    swapcontext(&home, &fiber);
    seen[round] = latest;
    if (round == 0) munmap(stack + half, half);
  }
  EXPECT(seen[0] == seen[1] && count_frames(latest) >= 3);
}

void generated_code() {
  // push rax; call rdi; pop rcx; ret
  const unsigned char code[] = {0x50, 0xff, 0xd7, 0x59, 0xc3};
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memcpy(page, code, sizeof code);
  EXPECT(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
  for (int round = 0; round < opaque(2); ++round)
    print_path("jit", reinterpret_cast<path (*)(path (*)())>(page)(left));
}

void forks() {
  // Its debug information may be installed, and takes long to read in each child.
  const void* in_libc = gnu_get_libc_version();
  std::atomic<bool> done{false};
  std::thread taker([&] {
    while (!done) leaf();
  });
  std::thread reporter([&] {
    for (const path taken = take_path(in_libc); !done;) count_frames(taken);
  });
  for (int round = 0; round < 30; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      std::_Exit(count_frames(take_path(in_libc)) > 0 ? 0 : 1);
    }
    int status = 0;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
  }
  done = true;
  taker.join();
  reporter.join();
}

template <int side>
OWN_FRAME path branch(unsigned turns, int depth) {
  if (depth == 0) return kept(take_path());
  return kept((turns % 2 == 0 ? branch<0> : branch<1>)(turns / 2, depth - 1));
}

void cap() {
  constexpr int most = 10'000;
  std::vector<path> seen;
  seen.reserve(most + 1);
  for (int round = 0; round <= opaque(most); ++round)
    seen.push_back(branch<0>(static_cast<unsigned>(opaque(round % most)), 110));
  EXPECT(seen[8000] != nullptr && seen[most - 1] == nullptr);
  // A path from before is still found.
  EXPECT(seen[most] == seen[0]);
}

}  // namespace

int main(int, char** words) {
  const std::map<std::string, void (*)()> cases = {{"two_sites", two_sites},
                                                   {"many_hints", many_hints},
                                                   {"alloca", varying_frame<reach_down>},
                                                   {"aligned_alloca", varying_frame<reach_down_aligned>},
                                                   {"recursion", recursion},
                                                   {"threads", threads},
                                                   {"endings", endings},
                                                   {"signals", signals},
                                                   {"fibers", fibers},
                                                   {"generated_code", generated_code},
                                                   {"forks", forks},
                                                   {"cap", cap}};
  cases.at(words[1])();
}
