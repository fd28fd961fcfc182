#include <elf.h>

#include <algorithm>
#include <cuctx/detail/collect/elf.hpp>

#include "elf_object.hpp"

using namespace cuctx::detail;

namespace command {

namespace {

constexpr std::uint64_t largest_table = 128 << 20;
constexpr std::uint16_t hidden_version = 0x8000;
constexpr std::uint32_t copy_relocation = platform::elf_machine == EM_AARCH64 ? R_AARCH64_COPY
                                          : platform::elf_machine == EM_PPC64 ? R_PPC64_COPY
                                                                              : R_X86_64_COPY;

}  // namespace

class symbol_reader {
 public:
  symbol_reader(const elf_object& file, symbol_table& into)
      : file_(file), input_(file.path), bytes_(input_), table_(into) {}

  bool read() {
    if (file_.entry(DT_SYMTAB) == 0) return file_.is_loadable();
    if (file_.entry(DT_STRSZ) > largest_table) return false;
    table_.strings_ = bytes_.text(at(DT_STRTAB), file_.entry(DT_STRSZ));
    // The relative relocations come first. They are most of all, and name no symbol.
    const std::uint64_t relative = file_.entry(DT_RELACOUNT) * sizeof(Elf64_Rela);
    if (table_.strings_.empty() ||
        !read_uses(at(DT_RELA) + relative, file_.entry(DT_RELASZ) - relative, false) ||
        !read_uses(at(DT_JMPREL), file_.entry(DT_PLTRELSZ), true))
      return false;
    const std::uint64_t count = std::max(hashed_count(), uses_.size());
    std::vector<Elf64_Sym> symbols;
    std::vector<std::uint16_t> versions;
    if (!read_rows(at(DT_SYMTAB), count, symbols) ||
        (file_.entry(DT_VERSYM) != 0 && !read_rows(at(DT_VERSYM), count, versions)))
      return false;
    versions.resize(count, VER_NDX_GLOBAL);
    uses_.resize(count, use::none);
    if (!read_given_versions() || !read_wanted_versions()) return false;
    table_.buckets_.resize(count + 1);
    for (std::size_t index = 1; index < count; ++index) add(symbols[index], versions[index], uses_[index]);
    return true;
  }

 private:
  enum class use : std::uint8_t { none, call, data, copy };

  std::uint64_t at(std::int64_t tag) const { return file_.offset_of(file_.entry(tag)); }

  std::string_view string_at(std::uint64_t offset) const {
    if (offset >= table_.strings_.size()) return {};
    const char* text = table_.strings_.c_str() + offset;
    return {text, strnlen(text, 65536)};
  }

  template <class Row>
  bool read_rows(std::uint64_t offset, std::uint64_t count, std::vector<Row>& rows) const {
    if (count > largest_table / sizeof(Row) || !bytes_.has(offset, count * sizeof(Row))) return false;
    rows.resize(count);
    return bytes_.read(offset, rows.data(), count * sizeof(Row));
  }

  /// The loader looks up only what a relocation names.
  bool read_uses(std::uint64_t offset, std::uint64_t size, bool are_calls) {
    std::vector<Elf64_Rela> relocations;
    if (size != 0 && !read_rows(offset, size / sizeof(Elf64_Rela), relocations)) return false;
    for (const Elf64_Rela& one : relocations) {
      const std::uint64_t index = ELF64_R_SYM(one.r_info);
      if (index > largest_table / sizeof(Elf64_Sym)) return false;
      if (index >= uses_.size()) uses_.resize(index + 1, use::none);
      const use kind = ELF64_R_TYPE(one.r_info) == copy_relocation ? use::copy
                       : are_calls                                 ? use::call
                                                                   : use::data;
      uses_[index] = std::max(uses_[index], kind);
    }
    return true;
  }

  /// Only the hash table tells how many symbols there are. In GNU's, the last bucket's chain ends the table.
  std::uint64_t hashed_count() const {
    std::uint32_t head[4] = {};
    if (file_.entry(DT_GNU_HASH) == 0) return bytes_.read(at(DT_HASH), head, 8) ? head[1] : 0;
    bytes_.read(at(DT_GNU_HASH), head);
    const auto [bucket_count, first_hashed, filter_words, shift] = head;
    const std::uint64_t buckets_at = at(DT_GNU_HASH) + sizeof head + filter_words * 8ULL;
    std::vector<std::uint32_t> buckets;
    if (!read_rows(buckets_at, bucket_count, buckets) || buckets.empty()) return UINT32_MAX;
    std::uint64_t last = *std::max_element(buckets.begin(), buckets.end());
    if (last < first_hashed) return first_hashed;
    for (std::uint32_t link = 0, length = 0; length < 65536; ++last, ++length) {
      if (!bytes_.read(buckets_at + (bucket_count + last - first_hashed) * 4, link)) break;
      if ((link & 1U) != 0) return last + 1;
    }
    return UINT32_MAX;
  }

  bool read_given_versions() {
    Elf64_Verdef version{};
    Elf64_Verdaux name{};
    if (file_.entry(DT_VERDEF) == 0) return true;
    for (std::uint64_t offset = at(DT_VERDEF), rows = 0; rows < hidden_version;
         offset += version.vd_next, ++rows) {
      if (!bytes_.read(offset, version) || !bytes_.read(offset + version.vd_aux, name)) break;
      table_.versions_[version.vd_ndx] = string_at(name.vda_name);
      if (version.vd_next == 0) return true;
    }
    return false;
  }

  bool read_wanted_versions() {
    Elf64_Verneed library{};
    Elf64_Vernaux version{};
    std::uint64_t rows = 0;
    if (file_.entry(DT_VERNEED) == 0) return true;
    for (std::uint64_t offset = at(DT_VERNEED); bytes_.read(offset, library); offset += library.vn_next) {
      for (std::uint64_t row = offset + library.vn_aux;; row += version.vna_next) {
        if (++rows == hidden_version || !bytes_.read(row, version)) return false;
        const wanted_version wanted{string_at(version.vna_name), string_at(library.vn_file)};
        wanted_versions_[version.vna_other & ~hidden_version] = wanted;
        if ((version.vna_flags & VER_FLG_WEAK) == 0) table_.wanted_versions.push_back(wanted);
        if (version.vna_next == 0) break;
      }
      if (library.vn_next == 0) return true;
    }
    return false;
  }

  void add(const Elf64_Sym& symbol, std::uint16_t version, use how) {
    const unsigned binding = ELF64_ST_BIND(symbol.st_info);
    if (binding == STB_LOCAL) return;
    const std::string_view name = string_at(symbol.st_name);
    if (symbol.st_shndx != SHN_UNDEF && how != use::copy) {
      std::uint32_t& bucket = table_.buckets_[std::hash<std::string_view>()(name) % table_.buckets_.size()];
      table_.given_.push_back({name, version, bucket});
      bucket = static_cast<std::uint32_t>(table_.given_.size());
    } else if (how != use::none && binding != STB_WEAK) {
      const wanted_version& from = wanted_versions_[version & ~hidden_version];
      table_.wanted.push_back({name, from.version, from.library, how == use::call});
    }
  }

  const elf_object& file_;
  platform::input_file input_;
  byte_range bytes_;
  symbol_table& table_;
  std::vector<use> uses_;
  std::map<int, wanted_version> wanted_versions_;
};

const symbol_table& elf_object::symbols() const {
  if (symbols_ != nullptr) return *symbols_;
  symbols_ = std::make_unique<symbol_table>();
  symbols_->is_read = symbol_reader(*this, *symbols_).read();
  if (!symbols_->is_read) *symbols_ = {};
  return *symbols_;
}

// A definition with no version serves any wish. A wish with none takes the default version, or the oldest.
bool symbol_table::gives(const wanted_symbol& one) const {
  if (buckets_.empty()) return false;
  for (std::uint32_t at = buckets_[std::hash<std::string_view>()(one.name) % buckets_.size()]; at != 0;
       at = given_[at - 1].next) {
    const given_symbol& given = given_[at - 1];
    if (given.name != one.name) continue;
    const bool is_hidden = (given.version & hidden_version) != 0;
    const auto index = static_cast<std::uint16_t>(given.version & ~hidden_version);
    const auto named = versions_.find(index);
    if (one.version.empty()       ? !is_hidden || index <= VER_NDX_GLOBAL + 1
        : index <= VER_NDX_GLOBAL ? !is_hidden
                                  : named != versions_.end() && named->second == one.version)
      return true;
  }
  return false;
}

bool symbol_table::has_version(std::string_view version) const {
  return versions_.empty() || std::any_of(versions_.begin(), versions_.end(),
                                          [&](const auto& one) { return one.second == version; });
}

std::vector<std::string_view> symbol_table::given_names_with(std::string_view part) const {
  std::vector<std::string_view> names;
  for (const given_symbol& given : given_) {
    if (contains(given.name, part)) names.push_back(given.name);
  }
  return names;
}

}  // namespace command
