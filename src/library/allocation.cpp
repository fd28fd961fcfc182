// Reports pass between binaries, so this one allocates with the program's operators, if it has any. Its own
// are not exported: they belong to a private C++ library, whose exceptions and new_handler are not the
// program's.
#include <dlfcn.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

using std::align_val_t;

template <class... Alignment>
class allocator {
 public:
  allocator(const char* make, const char* release)
      : make_(reinterpret_cast<decltype(make_)>(dlsym(RTLD_DEFAULT, make))),
        release_(reinterpret_cast<decltype(release_)>(dlsym(RTLD_DEFAULT, release))) {
    if (make_ != nullptr && release_ != nullptr) return;
    make_ = nullptr;
    dlerror();
  }

  void* make(std::size_t size, Alignment... alignment) const {
    if (make_ != nullptr) return make_(size, alignment...);
    void* block = nullptr;
    const std::size_t boundary =
        std::max({alignof(std::max_align_t), static_cast<std::size_t>(alignment)...});
    if (posix_memalign(&block, boundary, std::max<std::size_t>(size, 1)) != 0) throw std::bad_alloc();
    return block;
  }

  void release(void* block, Alignment... alignment) const {
    make_ != nullptr ? release_(block, alignment...) : std::free(block);
  }

 private:
  void* (*make_)(std::size_t, Alignment...);
  void (*release_)(void*, Alignment...);
};

/// The other forms lead to these. The program's nothrow forms may be a sanitizer's, which don't pair with its
/// `delete`.
struct allocators {
  allocator<> plain{"_Znwm", "_ZdlPv"};
  allocator<> array{"_Znam", "_ZdaPv"};
  allocator<align_val_t> aligned{"_ZnwmSt11align_val_t", "_ZdlPvSt11align_val_t"};
};

const allocators& of_program() {
  static const allocators found;
  return found;
}
// Found while the library is loaded, since a later search would clear the program's dlerror().
[[maybe_unused]] const allocators& found_early = of_program();

}  // namespace

void* operator new(std::size_t size) { return of_program().plain.make(size); }
void* operator new[](std::size_t size) { return of_program().array.make(size); }
void* operator new(std::size_t size, align_val_t to) { return of_program().aligned.make(size, to); }
void operator delete(void* block) noexcept { of_program().plain.release(block); }
void operator delete(void* block, std::size_t) noexcept { of_program().plain.release(block); }
void operator delete[](void* block) noexcept { of_program().array.release(block); }
void operator delete[](void* block, std::size_t) noexcept { of_program().array.release(block); }
void operator delete(void* block, align_val_t to) noexcept { of_program().aligned.release(block, to); }
void operator delete(void* block, std::size_t, align_val_t to) noexcept { operator delete(block, to); }
