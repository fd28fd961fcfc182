// Which parameters an address is traced to, in the machine code of programs/chosen_pointers.cu.
#include <algorithm>
#include <cuctx/detail/collect/dump/origins.hpp>

#include "support/child.hpp"
#include "support/reports.hpp"

using namespace cuctx::detail;

namespace {

using offsets = std::vector<std::uint32_t>;

/// Among the parameters, for the kernel's last store.
offsets origins_in(const std::string& kernel) {
  constexpr std::uint32_t parameters_at = 0x210;
  const std::string cubin = test::content_of(CUCTX_TEST_BINARY_DIR "/chosen_pointers.cubin");
  const control_flow code(elf_file(byte_range(cubin)).content(".text." + kernel), 90);
  std::size_t store = 0;
  for (std::size_t at = 0; at < code.size(); ++at) store = code[at].is_store() ? at : store;
  REQUIRE(store != 0);
  offsets found = origin_search(code, store, addressing_of(code[store]).base).offsets;
  for (std::uint32_t& offset : found) offset -= parameters_at;
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace

TEST_CASE("an address has all the parameters that it may come from, or none") {
  CHECK(origins_in("only_first") == offsets{0});
  CHECK(origins_in("first_or_second") == offsets{0, 8});
  CHECK(origins_in("first_or_null").empty());
  CHECK(origins_in("first_or_variable").empty());
  CHECK(origins_in("first_or_loaded").empty());
}
