// The real libraries that the program has loaded. The simulator never loads one itself, because which copy
// a program finds, and whether it finds any, is part of what is tested.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sim {

inline constexpr std::string_view cudnn_library = "libcudnn";
inline constexpr std::string_view runtime_library = "libcudart";
inline constexpr std::string_view cublas_library = "libcublas";
inline constexpr std::string_view cupti_library = "libcupti";

struct loaded_module {
  std::string path;  ///< Empty for the program itself.
  std::uintptr_t base;
};

/// In the order of loading.
std::vector<loaded_module> loaded_modules();

/// The path of the module that holds `address`, or nothing.
std::string_view path_at(const void* address);

/// The base of that module, or a value that is no base.
std::uintptr_t base_at(const void* address);

/// "libcudnn" for ".../libcudnn.so.9", and for a wheel's renamed copy such as "libcudnn-74a4c495.so.9.1.0".
std::string_view library_name(std::string_view path);

/// Whether the module is one of NVIDIA's. Each of those has a CUDA runtime of its own, which does not start.
bool is_nvidia_library(std::string_view path);

/// Whether the name has the form of those in the CUDA runtime.
bool is_runtime_function(std::string_view name);

/// Notes that the program fetched a function from this copy of a library.
void note_use(std::string_view path);

/// The handle of a module that is loaded already, or null. The module then stays loaded.
void* handle_of(std::string_view path);

/// A function of the copy that the program uses. Null if that lacks it, or if the program has loaded none.
void* real_function(std::string_view library, const char* name);

/// The major version in the name of the copy that the program uses, or 0.
int loaded_major(std::string_view library);

/// The major version of the program's CUDA runtime, or of the simulator's own headers if it has none.
int runtime_major();

/// The simulator's own definition of a function, or null.
void* own_function(const char* name);

}  // namespace sim
