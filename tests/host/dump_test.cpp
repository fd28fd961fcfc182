// The readers of the driver's dump: on the dumps of real faults, which tools/save_dumps makes, and on damaged
// ones.
#include <cuctx/detail/collect/dump/fault.hpp>
#include <cuctx/detail/entry/dump/sink.hpp>
#include <random>

#include "support/child.hpp"
#include "support/reports.hpp"

using namespace test;
using namespace cuctx::detail;
using namespace std::string_literals;

namespace {

constexpr const char* folder = CUCTX_TEST_BINARY_DIR "/dumps/";
constexpr std::uint64_t far = 7'000'000'000;

struct saved_dump final : address_map {
  explicit saved_dump(const std::string& name)
      : bytes(content_of(folder + name + ".dump")),
        table(std::strtoull(std::string(text_after(content_of(folder + name + ".txt"), "table at ")).c_str(),
                            nullptr, 16)),
        bus(core_dump(byte_range(bytes)).rows<dumped_device>(dump_part::devices).at(0).bus) {}

  address_state state_of(std::uint64_t address) override {
    return table != 0 && address - table < 1ULL << 32U ? address_state::good : address_state::bad;
  }
  std::optional<dumped_fault> read(std::string_view from) {
    return fault_reader(byte_range(from), *this, 0).read(bus);
  }
  dumped_fault fault() { return read(bytes).value(); }  // NOLINT(bugprone-unchecked-optional-access)

  std::string bytes;
  std::uint64_t table;
  std::uint32_t bus;
};

/// In the kernels as they were when the dumps were saved.
int line_with(const std::string& mark) {
  const std::string text = content_of(folder + "sited_kernels.cuh"s);
  const std::string before = text.substr(0, text.find("// " + mark + "\n"));
  return 1 + static_cast<int>(std::count(before.begin(), before.end(), '\n'));
}

/// "read 4 by 41.37 at +28", where the address counts from `base`.
std::string summary(const cuctx::site_info& site, std::uint64_t base) {
  std::string text = site.exception;
  if (site.access) text = fmt::format("{} {}", name_of(site.access->kind), site.access->bytes);
  if (site.has_block) text += fmt::format(" by {}", site.block[0]);
  if (site.has_thread) text += fmt::format(".{}", site.thread[0]);
  if (site.access && site.access->address)
    text += fmt::format(" at {:+}", static_cast<std::int64_t>(*site.access->address - base));
  return text;
}

void check_site(const std::string& name, const std::string& mark, const std::string& expected) {
  CAPTURE(name);
  saved_dump dump(name);
  const cuctx::site_info site = dump.fault().site;
  CHECK(base_name(site.file) == "sited_kernels.cuh");
  CHECK(site.line == line_with("site: " + mark));
  CHECK(summary(site, dump.table) == expected);
}

/// One file, and the rows that `program` makes.
std::string line_table(const std::string& program) {
  const std::string header = "\x01\x01\xfb\x0e\x0a\0\x01\x01\x01\x01\0\0\0\x01/src\0\0k.cu\0\x01\0\x2a\0"s;
  const auto sized = [](const std::string& part) {
    return static_cast<char>(part.size()) + "\0\0\0"s + part;
  };
  return sized("\x02\0"s + sized(header) + program);
}

/// Runs `read` with a few numbers in `bytes` changed, at the places that `choose` gives.
template <class Choose, class Read>
void with_damage(std::string& bytes, std::mt19937_64& random, Choose choose, Read read) {
  std::vector<std::pair<std::size_t, std::string>> saved;
  for (std::uint64_t edits = 1 + random() % 8; edits > 0; --edits) {
    const std::uint64_t values[] = {0, ~0ULL, random(), random() % 4096, 1ULL << (random() % 64)};
    const std::size_t at = choose() % (bytes.size() - 8);
    saved.emplace_back(at, bytes.substr(at, 8));
    std::memcpy(&bytes[at], &values[random() % 5], std::size_t{1} << (random() % 4));
  }
  read();
  for (std::size_t i = saved.size(); i-- > 0;) bytes.replace(saved[i].first, 8, saved[i].second);
}

/// Whether the write that holds the last byte failed, and no other.
bool fails_only_at_the_end(dump_sink& sink, const std::string& bytes, std::size_t piece) {
  FILE* stream = sink.open();
  std::size_t at = 0;
  while (at < bytes.size() && std::fwrite(&bytes[at], std::min(piece, bytes.size() - at), 1, stream) == 1)
    at += piece;
  std::fclose(stream);
  return at < bytes.size() && at + piece >= bytes.size();
}

}  // namespace

TEST_CASE("saved dumps give the line, the thread and the address") {
  const std::string floats = fmt::format(" by 41.37 at +{}", 4 * far);
  check_site("load", "load", "read 4" + floats);
  check_site("load.vector", "load", fmt::format("read 16 by 41.37 at +{}", 16 * far));
  check_site("store_and_wait", "store_and_wait", "write 4" + floats);
  check_site("load_if_odd", "load_if_odd", "read 4" + floats);
  check_site("called.debug", "called", "read 4" + floats);
  // This one has overwritten a half of its address, and what that came from.
  check_site("called", "called", "read 4 by 41");
  check_site("generic", "generic", "read 4" + floats);
  check_site("shared_load", "shared_load", "read 4 by 41.37 at +401024");
  check_site("misaligned_load", "misaligned_load", "read 16 by 41.37 at +12");
  check_site("overflow", "overflow", "read 1 by 41.37 at -1673592832");
  check_site("trap", "trap", "trap by 41.37");
}

TEST_CASE("a store whose warp has ended has its line and its parameter, and no thread") {
  check_site("store", "store", "write 4");
  const dumped_fault fault = saved_dump("store").fault();
  CHECK(fault.site.kernel == "sited::store<float>");
  REQUIRE(fault.origins.size() == 1);
  CHECK(fault.origins[0].place == 0);
}

TEST_CASE("a store in a loop doesn't claim the address of a later pass") {
  CHECK(!has(summary(saved_dump("store_in_loop").fault().site, 0), " at "));
}

TEST_CASE("a later call is neither the store's caller nor a loop") {
  const dumped_fault fault = saved_dump("store_and_call").fault();
  CHECK(fault.site.line == line_with("site: store_and_call"));
  CHECK(fault.site.called_from.empty());
  CHECK(!fault.later_address);
}

TEST_CASE("a pointer that may have been loaded is no parameter's") {
  CHECK(saved_dump("chosen").fault().origins.empty());
}

TEST_CASE("a site has the lines that it was inlined at, or called from") {
  const cuctx::site_info inlined = saved_dump("inlined").fault().site;
  CHECK(inlined.line == line_with("site: inlined"));
  REQUIRE(inlined.inlined_at.size() == 2);
  CHECK(inlined.inlined_at[0].line == line_with("inlined: 1"));
  CHECK(inlined.inlined_at[1].line == line_with("inlined: 2"));
  const cuctx::site_info atomic = saved_dump("take_ticket").fault().site;
  CHECK(atomic.inlined_at.at(0).line == line_with("site: take_ticket"));
  CHECK(saved_dump("inlined.debug").fault().site.line == line_with("site: inlined"));
  CHECK(saved_dump("called.debug").fault().site.called_from.size() == 1);
  CHECK(saved_dump("take_ticket.debug").fault().site.called_from.at(0).line ==
        line_with("site: take_ticket"));
  CHECK(saved_dump("inlined.debug").fault().origins.at(0).place == 0);
}

TEST_CASE("a dump tells an assertion and a stack overflow from other faults") {
  CHECK(saved_dump("plain_assert").fault().status == cudaErrorAssert);
  CHECK(saved_dump("recursion").fault().site.exception == "stack-overflow");
}

TEST_CASE("the dump of another device gives no site") {
  saved_dump dump("load");
  ++dump.bus;
  CHECK(!dump.read(dump.bytes));
}

TEST_CASE("a line table gives the row that covers an address, and those that it was inlined at") {
  const std::string start = "\0\x09\x02\0\x10\0\0\0\0\0\0"s;
  const std::string line_10 = "\x03\x09\x01";
  const std::string inlined_line_3 = "\x02\x10\0\x03\x90\x01\0\x03\x79\x01"s;
  const std::string table = line_table(start + line_10 + inlined_line_3 + "\x02\x10\0\x01\x01"s);
  const auto lines = [&](std::uint64_t address) {
    std::string text;
    for (const source_line_at& one : lines_in_table(table, address))
      text += fmt::format("{}:{} ", one.file, one.line);
    return text;
  };
  CHECK(lines(0xfff).empty());
  CHECK(lines(0x100f) == "/src/k.cu:10 ");
  CHECK(lines(0x1010) == "/src/k.cu:3 /src/k.cu:10 ");
  CHECK(lines(0x1020).empty());
}

TEST_CASE("a line's text comes only from the file that was compiled") {
  const scratch_folder scratch;
  const std::string file = scratch.write("k.cu", "\xef\xbb\xbf  one\r\n\ttwo \r\n");
  CHECK(text_of({file, 1, 17}, 0) == "one");
  CHECK(text_of({file, 2, 0}, std::time(nullptr) + 9) == "two");
  CHECK(text_of({file, 2, 18}, std::time(nullptr) + 9).empty());
  CHECK(text_of({file, 2, 0}, 0).empty());
  CHECK(text_of({scratch.path, 1, 0}, std::time(nullptr) + 9).empty());
}

TEST_CASE("damaged line tables are read within their bounds") {
  const saved_dump dump("inlined");
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  long found = 0;
  for (const byte_range& image : core_dump(byte_range(dump.bytes)).module_images()) {
    const elf_file module(image);
    std::string table = module.content(".debug_line").text(0, dump.bytes.size());
    for (long round = fuzz_rounds(2000); round > 0 && table.size() > 8; --round) {
      const std::uint64_t address = module.sections()[random() % module.sections().size()].address;
      with_damage(
          table, random, [&] { return random() % (random() % 4 == 0 ? 200 : table.size()); },
          [&] {
            const std::string exact =
                table.substr(0, round % 7 == 0 ? random() % table.size() : table.size());
            const std::vector<source_line_at> lines = lines_in_table(exact, address + 32);
            REQUIRE(lines.size() <= line_unit::most_inlined);
            found += lines.empty() ? 0 : 1;
          });
    }
  }
  CHECK(found > 20);
}

TEST_CASE("damaged dumps are read within their bounds") {
  std::mt19937_64 random(2);  // NOLINT(bugprone-random-generator-seed)
  long changed = 0;
  for (const char* name : {"inlined", "store", "called", "shared_load", "trap"}) {
    saved_dump dump(name);
    const dumped_fault whole = dump.fault();
    const std::string original = dump.bytes;
    const elf_file file{byte_range(original)};
    // Most of a dump is never read, so the damage goes to its tables, and to the kernel's code.
    std::vector<std::pair<std::size_t, std::size_t>> parts{
        {0, 64}, {file.header().sections_at, 64 * file.sections().size()}};
    for (const byte_range& image : core_dump(byte_range(original)).module_images()) {
      const elf_file module(image);
      for (const std::string& section : {".text." + whole.symbol, ".nv.info." + whole.symbol}) {
        const std::string content = module.content(section).text(0, original.size());
        if (!content.empty()) parts.emplace_back(original.find(content), content.size());
      }
    }
    const auto choose = [&]() -> std::uint64_t {
      const auto& [start, size] = parts[random() % parts.size()];
      const elf_section& any = file.sections()[random() % file.sections().size()];
      return random() % 2 == 0 ? start + random() % size : any.offset + random() % (any.size + 1);
    };
    for (long round = fuzz_rounds(200); round > 0; --round) {
      with_damage(dump.bytes, random, choose, [&] {
        const std::size_t size = round % 16 == 0 ? random() % original.size() : original.size();
        const std::optional<dumped_fault> fault = dump.read(dump.bytes.substr(0, size));
        cuctx::report r;
        if (fault) r.site = fault->site;
        REQUIRE(is_json(r.json()));
        changed += !fault || summary(fault->site, 0) != summary(whole.site, 0) ? 1 : 0;
      });
    }
  }
  CHECK(changed > 100);
}

TEST_CASE("the sink keeps a whole dump, and fails its last write") {
  const saved_dump dump("load");
  dump_sink sink;
  CHECK(sink.progress() == dump_sink::state::empty);
  for (const std::size_t piece : {std::size_t{7}, std::size_t{4096}, dump.bytes.size()}) {
    CHECK(fails_only_at_the_end(sink, dump.bytes, piece));
    CHECK(sink.progress() == dump_sink::state::whole);
  }
  fails_only_at_the_end(sink, dump.bytes.substr(0, 5000), 100);
  CHECK(sink.progress() == dump_sink::state::cut);
  for (std::size_t place = 0; place < 3; ++place) CHECK((sink.whole(place) == dump.bytes));
  CHECK(sink.whole(3).empty());
  sink.release();
}

TEST_CASE("the sink refuses a dump past its limit at once") {
  const saved_dump dump("load");
  dump_sink sink(dump.bytes.size() - 1);
  CHECK(!fails_only_at_the_end(sink, dump.bytes, 64));
  CHECK(sink.progress() == dump_sink::state::too_large);
  CHECK(sink.whole(0).empty());
  sink.release();
}
