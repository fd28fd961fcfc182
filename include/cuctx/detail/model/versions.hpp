// Which toolkits, drivers, architectures and libraries go together.
#pragma once

#include "../base/strings.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// 12010 for a text that begins "12.1", 12000 for "12"; else 0.
inline int leading_version(std::string_view text) {
  const int major = take_number(text);
  if (major <= 0 || major > 99) return 0;
  if (!starts_with(text, ".")) return major * 1000;
  text.remove_prefix(1);
  const int minor = take_number(text);
  return major * 1000 + (minor > 0 && minor < 100 ? minor * 10 : 0);
}

inline int major_of(int cuda_version) { return cuda_version / 1000; }

/// "12.1".
inline std::string version_phrase(int cuda_version) {
  return words("{}.{}", major_of(cuda_version), cuda_version % 1000 / 10);
}

/// "12" for a version of which no more is known.
inline std::string version_phrase(int cuda_version, bool minor_unknown) {
  return minor_unknown ? words("{}", major_of(cuda_version)) : version_phrase(cuda_version);
}

/// The first driver that unpacks `--compress-mode=size`, and the first toolkit that has `--concat`.
constexpr int first_with_zstd = 12040, first_with_concat = 13040;

/// The first toolkit that emits this PTX ISA, which is also the first driver that compiles it.
inline int cuda_for_ptx(int ptx_version) {
  if (ptx_version < 60) return 0;
  if (ptx_version < 63) return 9000 + (ptx_version - 60) * 10;
  if (ptx_version < 70) return 10000 + (ptx_version - 63) * 10;
  // CUDA 12.6 brought no new ISA, so the later ones of that series lag by one.
  const int lag = ptx_version >= 86 && ptx_version < 90 ? 1 : 0;
  return (ptx_version / 10 + 4) * 1000 + (ptx_version % 10 + lag) * 10;
}

/// "580 or later", for the driver branch that came with a CUDA version.
inline std::string driver_for(int cuda_version) {
  constexpr int branches[][2] = {{11000, 450}, {11010, 455}, {11020, 460}, {11030, 465}, {11040, 470},
                                 {11050, 495}, {11060, 510}, {11070, 515}, {11080, 520}, {12000, 525},
                                 {12010, 530}, {12020, 535}, {12030, 545}, {12040, 550}, {12050, 555},
                                 {12060, 560}, {12070, 565}, {12080, 570}, {12090, 575}, {13000, 580},
                                 {13010, 590}, {13020, 595}, {13030, 610}};
  for (const auto& branch : branches) {
    if (branch[0] == cuda_version) return words("{} or later", branch[1]);
  }
  return "one that supports CUDA " + version_phrase(cuda_version);
}

/// The first toolkit that targets an architecture; 0 for one that is very old, or newer than this table.
inline int first_toolkit_for(int arch) {
  constexpr int firsts[][2] = {{70, 9000},   {72, 10000},  {75, 10000},  {80, 11000},
                               {86, 11010},  {87, 11040},  {88, 13000},  {89, 11080},
                               {90, 11080},  {100, 12080}, {101, 12080}, {103, 12090},
                               {107, 13040}, {110, 13000}, {120, 12080}, {121, 12090}};
  for (const auto& first : firsts) {
    if (first[0] == arch) return first[1];
  }
  return 0;
}

/// The last toolkit that targets an architecture; 0 if none has dropped it.
inline int last_toolkit_for(int arch) {
  if (arch < 30) return 8000;
  if (arch < 35) return 10020;
  if (arch < 50) return 11080;
  return arch < 75 ? 12090 : 0;
}

/// The JetPack that a release of Jetson Linux belongs to; 0 if not known.
inline int jetpack_of(int l4t) {
  return l4t == 32 ? 4 : l4t == 34 || l4t == 35 ? 5 : l4t == 36 ? 6 : l4t == 38 || l4t == 39 ? 7 : 0;
}

/// The GPUs of Jetson and DRIVE. Thor was sm_101 until CUDA 13.
inline bool is_tegra(int arch) {
  return arch == 32 || arch == 53 || arch == 62 || arch == 72 || arch == 87 || arch == 101 || arch == 110;
}

/// "libcublas" for "libcublas.so.12", and for a wheel's renamed "libcublas-1a2b3c4d.so.12".
inline std::string_view library_stem(std::string_view name) {
  return name.substr(0, name.find_first_of(".-"));
}

/// Whether NVIDIA ships a library of this name.
inline bool is_cuda_library(std::string_view name) {
  for (const char* prefix :
       {"libcuda.",   "libcudart", "libcublas",    "libcudnn",      "libcufft",    "libcufile",
        "libcupti",   "libcurand", "libcusolver",  "libcusparse",   "libcutensor", "libcudss",
        "libnccl",    "libnpp",    "libnvJitLink", "libnvToolsExt", "libnvblas",   "libnvfatbin",
        "libnvinfer", "libnvjpeg", "libnvrtc",     "libnvshmem",    "libnvvm",     "libnvidia-"}) {
    if (starts_with(name, prefix)) return true;
  }
  return false;
}

/// The major CUDA version that a library's name gives away; 0 where several toolkits share the name.
inline int cuda_major_of_library(std::string_view name) {
  const std::string_view stem = library_stem(name);
  const int number = major_of(leading_version(text_after(name, ".so.")));
  for (const char* same :
       {"libcudart", "libcublas", "libcublasLt", "libnvrtc", "libnvJitLink", "libnvjpeg"}) {
    if (stem == same) return number;
  }
  if (stem == "libcusparse") return number < 12 ? number : 0;
  if (stem == "libcufft") return number == 11 || number == 12 ? number + 1 : 0;
  return stem == "libcusolver" && number == 12 ? 13 : 0;
}

CUCTX_DETAIL_COLD_END
