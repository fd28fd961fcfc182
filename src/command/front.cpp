// A linker can't make the front ahead of time: it must export what this machine's driver does, no more and no
// less, or a program that looks for a function would get another answer.
#include "front.hpp"

#include <elf.h>

#include <cuctx/detail/collect/elf.hpp>

#include "../library/front_table.hpp"

namespace {

namespace detail = cuctx::detail;
using library::front_entry;
using library::front_table;

constexpr bool is_arm = detail::platform::elf_machine == EM_AARCH64;
constexpr std::size_t largest_page = 65536;

template <class T>
void append(std::string& to, const T& plain) {
  to.append(reinterpret_cast<const char*>(&plain), sizeof plain);
}

/// `distance` leads from the stub to its entry.
void append_stub(std::string& code, std::uint32_t distance) {
  if (is_arm) {
    // adr x16, entry; fmov d7, x16; ldr x17, [x16]; br x17
    for (const std::uint32_t word :
         {0x10000010U | (distance >> 2U) << 5U, 0x9e670207U, 0xf9400211U, 0xd61f0220U})
      append(code, word);
  } else {
    // lea entry(%rip), %rax; movq %rax, %xmm7; jmp *(%rax)
    append(code += "\x48\x8d\x05", distance - 7);
    code += "\x66\x48\x0f\x6e\xf8\xff\x20\xcc\xcc";
  }
}

std::uint32_t elf_hash(std::string_view name) {
  std::uint32_t hash = 0;
  for (const char c : name) {
    hash = (hash << 4U) + static_cast<unsigned char>(c);
    hash = (hash ^ (hash & 0xf0000000U) >> 24U) & 0x0fffffffU;
  }
  return hash;
}

/// The loader needs no sections, but a linker that finds the front on LD_LIBRARY_PATH does.
enum part : std::uint16_t { none, hash, symbols, strings, relocations, code, dynamic, data, part_count };

/// Everything lies at the address that is its offset in the file.
class front_writer {
 public:
  front_writer(const std::vector<std::string>& exports, const std::string& driver, const std::string& library)
      : named_(static_cast<std::uint32_t>(exports.size() + 1)) {
    symbol_names_ = {"", "cuctx_driver_call", "cuctx_driver_path"};
    symbol_names_.insert(symbol_names_.end(), exports.begin(), exports.end());
    contents_[strings].push_back('\0');
    for (const std::string& name : symbol_names_) name_places_.push_back(add_string(name));
    driver_ = add_string(driver);
    library_ = add_string(library);
    own_name_ = add_string("libcuda.so.1");
    describe_sections();
    // The sizes of the parts don't depend on their places, so a second pass has those right.
    for (int pass = 0; pass < 2; ++pass) {
      fill_symbols();
      fill_entries();
      fill_dynamic();
      lay_out();
    }
  }

  std::string image() const {
    std::string file;
    append(file, header());
    append(file, segment(PT_LOAD, PF_R | PF_X, 0, end_of(code), largest_page));
    append(file, segment(PT_LOAD, PF_R | PF_W, at(dynamic), end_of(data), largest_page));
    append(file, segment(PT_DYNAMIC, PF_R | PF_W, at(dynamic), end_of(dynamic), 8));
    append(file, segment(PT_GNU_STACK, PF_R | PF_W, 0, 0, 16));
    append(file, sections_);
    for (std::uint16_t p = hash; p < part_count; ++p) {
      file.resize(at(p));
      file += contents_[p];
    }
    return file;
  }

 private:
  static constexpr std::uint16_t segments = 4;
  static constexpr std::uint32_t call_symbol = 1, path_symbol = 2, first_export = 3;

  std::uint64_t at(std::uint16_t p) const { return sections_[p].sh_addr; }
  std::uint64_t end_of(part p) const { return at(p) + sections_[p].sh_size; }
  std::uint64_t stub_at(std::uint64_t place) const { return at(code) + place * front_table::stub_bytes; }
  std::int32_t from_table(std::uint64_t address) const {
    return static_cast<std::int32_t>(address - at(data));
  }

  std::uint32_t add_string(const std::string& text) {
    const auto place = static_cast<std::uint32_t>(contents_[strings].size());
    contents_[strings].append(text.c_str(), text.size() + 1);
    return place;
  }

  void describe_sections() {
    const auto describe = [&](part p, const char* name, Elf64_Word type, Elf64_Xword flags, part link,
                              Elf64_Xword entry_bytes) {
      sections_[p] = {add_string(name), type, SHF_ALLOC | flags, 0, 0, 0, link, 0, 16, entry_bytes};
    };
    describe(hash, ".hash", SHT_HASH, 0, symbols, 4);
    describe(symbols, ".dynsym", SHT_DYNSYM, 0, strings, sizeof(Elf64_Sym));
    describe(strings, ".dynstr", SHT_STRTAB, 0, none, 0);
    describe(relocations, ".rela.dyn", SHT_RELA, 0, symbols, sizeof(Elf64_Rela));
    describe(code, ".text", SHT_PROGBITS, SHF_EXECINSTR, none, 0);
    describe(dynamic, ".dynamic", SHT_DYNAMIC, SHF_WRITE, strings, sizeof(Elf64_Dyn));
    describe(data, ".data", SHT_PROGBITS, SHF_WRITE, none, 0);
    sections_[symbols].sh_info = 1;
  }

  void fill_symbols() {
    const auto count = static_cast<std::uint32_t>(symbol_names_.size());
    // The two counts, the buckets and the chains.
    std::vector<std::uint32_t> table(2 + 2 * std::size_t{count});
    table[0] = table[1] = count;
    contents_[symbols].assign(sizeof(Elf64_Sym), '\0');
    for (std::uint32_t i = 1; i < count; ++i) {
      table[2 + count + i] = std::exchange(table[2 + elf_hash(symbol_names_[i]) % count], i);
      Elf64_Sym symbol{name_places_[i], ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, SHN_UNDEF, 0, 0};
      if (i == path_symbol)
        symbol = {
            name_places_[i], ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT), 0, strings, at(strings) + driver_, 1};
      if (i >= first_export) {
        symbol.st_shndx = code;
        symbol.st_value = stub_at(i - first_export + 1);
        symbol.st_size = front_table::stub_bytes;
      }
      append(contents_[symbols], symbol);
    }
    contents_[hash].assign(reinterpret_cast<const char*>(table.data()), table.size() * sizeof table[0]);
  }

  void fill_entries() {
    for (const part p : {relocations, code, data}) contents_[p].clear();
    const front_table table{named_, named_, from_table(at(code)), from_table(at(strings) + driver_)};
    append(contents_[data], table);
    for (std::uint32_t place = 0; place < table.size(); ++place) {
      const std::uint64_t entry_at = at(data) + contents_[data].size();
      const std::uint32_t name = place != 0 && place < named_ ? name_places_[first_export + place - 1] : 0;
      append(contents_[data], front_entry{nullptr, nullptr, nullptr, place, from_table(at(strings) + name)});
      append_stub(contents_[code], static_cast<std::uint32_t>(entry_at - stub_at(place)));
      const std::uint64_t type = is_arm ? R_AARCH64_ABS64 : R_X86_64_64;
      if (place < named_)
        append(contents_[relocations], Elf64_Rela{entry_at, ELF64_R_INFO(call_symbol, type), 0});
    }
  }

  void fill_dynamic() {
    const Elf64_Dyn tags[] = {{DT_NEEDED, {driver_}},
                              {DT_NEEDED, {library_}},
                              {DT_SONAME, {own_name_}},
                              {DT_INIT, {stub_at(0)}},
                              {DT_HASH, {at(hash)}},
                              {DT_SYMTAB, {at(symbols)}},
                              {DT_SYMENT, {sizeof(Elf64_Sym)}},
                              {DT_STRTAB, {at(strings)}},
                              {DT_STRSZ, {contents_[strings].size()}},
                              {DT_RELA, {at(relocations)}},
                              {DT_RELASZ, {contents_[relocations].size()}},
                              {DT_RELAENT, {sizeof(Elf64_Rela)}},
                              {DT_FLAGS_1, {DF_1_NODELETE}},
                              {DT_NULL, {0}}};
    contents_[dynamic].assign(reinterpret_cast<const char*>(tags), sizeof tags);
  }

  void lay_out() {
    std::uint64_t end = sizeof(Elf64_Ehdr) + segments * sizeof(Elf64_Phdr) + sizeof sections_;
    for (std::uint16_t p = hash; p < part_count; ++p) {
      const std::uint64_t alignment = p == dynamic ? largest_page : sections_[p].sh_addralign;
      sections_[p].sh_addr = sections_[p].sh_offset = (end + alignment - 1) / alignment * alignment;
      sections_[p].sh_size = contents_[p].size();
      end = at(p) + contents_[p].size();
    }
  }

  static Elf64_Ehdr header() {
    Elf64_Ehdr h{};
    const unsigned char identity[] = {ELFMAG0,    ELFMAG1,     ELFMAG2,   ELFMAG3,
                                      ELFCLASS64, ELFDATA2LSB, EV_CURRENT};
    std::memcpy(h.e_ident, identity, sizeof identity);
    h.e_type = ET_DYN;
    h.e_machine = detail::platform::elf_machine;
    h.e_version = EV_CURRENT;
    h.e_phoff = h.e_ehsize = sizeof h;
    h.e_phentsize = sizeof(Elf64_Phdr);
    h.e_phnum = segments;
    h.e_shoff = sizeof h + segments * sizeof(Elf64_Phdr);
    h.e_shentsize = sizeof(Elf64_Shdr);
    h.e_shnum = part_count;
    h.e_shstrndx = strings;
    return h;
  }

  static Elf64_Phdr segment(Elf64_Word type, Elf64_Word flags, std::uint64_t begin, std::uint64_t end,
                            std::uint64_t alignment) {
    return {type, flags, begin, begin, begin, end - begin, end - begin, alignment};
  }

  std::uint32_t named_;
  std::vector<std::string> symbol_names_;
  std::vector<std::uint32_t> name_places_;
  std::uint32_t driver_, library_, own_name_;
  Elf64_Shdr sections_[part_count] = {};
  std::string contents_[part_count];
};

}  // namespace

std::vector<std::string> command::driver_exports(const std::string& path) {
  const detail::platform::input_file file(path);
  const detail::elf_file elf{detail::byte_range(file)};
  const auto whole = [&](const char* name) { return elf.content(name).text(0, std::uint64_t{16} << 20U); };
  const std::string table = whole(".dynsym");
  const std::string names = whole(".dynstr");
  std::vector<std::string> exports;
  Elf64_Sym symbol{};
  for (std::size_t at = 0; detail::byte_range(table).read(at, symbol); at += sizeof symbol) {
    const std::string name = symbol.st_name < names.size() ? names.c_str() + symbol.st_name : "";
    // The debugger's functions begin with `cudbg`.
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF && name.size() > 2 &&
        detail::starts_with(name, "cu") && name[2] >= 'A' && name[2] <= 'Z')
      exports.push_back(name);
  }
  return exports;
}

std::string command::front_image(const std::vector<std::string>& exports, const std::string& driver,
                                 const std::string& library) {
  if (!is_arm && detail::platform::elf_machine != EM_X86_64) return {};
  return front_writer(exports, driver, library).image();
}
