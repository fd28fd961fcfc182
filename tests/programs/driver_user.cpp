// What a program may count on around a call of the driver. The argument names one case, which fails with 1.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cerrno>
#include <exception>
#include <map>
#include <new>
#include <string>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int cuModuleGetFunction(void**, const char*, const char*);
int cuLaunchKernel(void*, int, int, int, int, int, int, int, void*, void*, void*);
int cuCtxSynchronize();
}
// NOLINTEND(readability-identifier-naming)

namespace {

void* kernel = nullptr;
int status = -1;

int launch(int x, int y) { return cuLaunchKernel(kernel, x, y, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr); }

bool errors() {
  if (dlopen("/missing.so", RTLD_NOW) != nullptr) return false;
  errno = EDOM;
  return launch(1, 1) == 0 && dlerror() != nullptr && (errno = EDOM, launch(1, 70000)) == 1 &&
         launch(13, 1) == 0 && cuCtxSynchronize() == 700 && errno == EDOM;
}

/// The page above its stack is the guard of another.
bool fiber() {
  constexpr std::size_t size = 1 << 20;
  void* stack = mmap(nullptr, 2 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(stack, size, PROT_READ | PROT_WRITE);
  ucontext_t home, away;
  getcontext(&away);
  away.uc_stack = {stack, 0, size};
  away.uc_link = &home;
  makecontext(&away, [] { status = cuCtxSynchronize(); }, 0);
  swapcontext(&home, &away);
  return status == 0;
}

bool small_stack() {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 48 << 10);
  pthread_t thread;
  const auto work = [](void*) -> void* {
    status = launch(1, 1);
    return nullptr;
  };
  return pthread_create(&thread, &small, work, nullptr) == 0 && pthread_join(thread, nullptr) == 0 &&
         status == 0;
}

bool new_handler() {
  std::set_new_handler([] {
    status = 0;
    std::set_new_handler(nullptr);
  });
  try {
    operator delete(operator new(std::size_t{1} << 60));
  } catch (const std::bad_alloc&) {
    return status == 0 && std::uncaught_exceptions() == 0;
  }
  return false;
}

}  // namespace

int main(int, char** words) {
  cuModuleGetFunction(&kernel, "", "store");
  const std::map<std::string, bool (*)()> cases = {
      {"errors", errors}, {"fiber", fiber}, {"small_stack", small_stack}, {"new_handler", new_handler}};
  return cases.at(words[1])() ? 0 : 1;
}
