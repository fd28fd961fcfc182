// Compiled with and without exceptions, into one program. Its arguments: the half that fails, and how.
#include <cstdio>
#include <cuctx/cuctx.hpp>
#include <stdexcept>
#include <string_view>

using failing = void (*)(std::string_view);
void fail_without_exceptions(std::string_view how);
void in_scope_without_exceptions(failing call, std::string_view how);

static void fail(std::string_view how) {
  const float* data = nullptr;
  if (how == "check") CUCTX_CHECK(cudaErrorInvalidValue);
  if (how == "strides") static_cast<void>(cuctx::tensor("t", data, {2, 3}, {1}));
  if (how == "alignment") static_cast<void>(cuctx::tensor("t", data, {2}).aligned(0));
  if (how == "skip") cuctx::skip_check("no-such-check");
}

#if defined(__cpp_exceptions)
static void fail_and_catch(std::string_view how) {
  try {
    fail(how);
  } catch (const cuctx::error& e) {
    std::printf("caught cuctx::error: %s\n", e.what());
  } catch (const std::invalid_argument& e) {
    std::printf("caught std::invalid_argument: %s\n", e.what());
  }
}

int main(int count, char** arguments) {
  if (count != 3) return 2;
  CUCTX_SCOPE("opened with exceptions");
  const bool with = std::string_view(arguments[1]) == "with";
  in_scope_without_exceptions(with ? fail_and_catch : fail_without_exceptions, arguments[2]);
}
#else
void fail_without_exceptions(std::string_view how) { fail(how); }

void in_scope_without_exceptions(failing call, std::string_view how) {
  CUCTX_SCOPE("opened without exceptions");
  call(how);
}
#endif
