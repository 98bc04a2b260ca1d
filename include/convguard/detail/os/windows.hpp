// The operating system's calls on Windows.
#pragma once

#if defined(_WIN32)

#include <io.h>
#include <process.h>

#include <cstdlib>
#include <string>
#include <vector>

#include <convguard/detail/os/interface.hpp>

// <windows.h> would bring its macros (min, max, ERROR, near) into users' code. These declarations
// match its own, so a program may include it before or after.
struct HINSTANCE__;
extern "C" {
__declspec(dllimport) HINSTANCE__* __stdcall LoadLibraryExW(const wchar_t*, void*, unsigned long);
__declspec(dllimport) HINSTANCE__* __stdcall GetModuleHandleW(const wchar_t*);
__declspec(dllimport) unsigned long __stdcall GetModuleFileNameW(HINSTANCE__*, wchar_t*, unsigned long);
__declspec(dllimport) long long(__stdcall* __stdcall GetProcAddress(HINSTANCE__*, const char*))();
__declspec(dllimport) int __stdcall GetModuleHandleExW(unsigned long, const wchar_t*, HINSTANCE__**);
__declspec(dllimport) unsigned long __stdcall GetLastError();
__declspec(dllimport) int __stdcall SetThreadErrorMode(unsigned long, unsigned long*);
__declspec(dllimport) unsigned long __stdcall WaitForSingleObject(void*, unsigned long);
__declspec(dllimport) int __stdcall CloseHandle(void*);
__declspec(dllimport) int __stdcall MultiByteToWideChar(unsigned, unsigned long, const char*, int, wchar_t*,
                                                        int);
__declspec(dllimport) int __stdcall WideCharToMultiByte(unsigned, unsigned long, const wchar_t*, int, char*,
                                                        int, const char*, int*);
}

namespace convguard::detail::os {

inline constexpr const char* library_path_variable = "PATH";
inline constexpr const char* path_separator = ";";
inline constexpr const char* driver_library = "nvcuda.dll";
inline constexpr const char* nvml_library = "nvml.dll";
inline constexpr const char* program_suffix = ".exe";

inline constexpr unsigned utf8_code_page = 65001;
inline constexpr std::size_t longest_path = 32768;

inline std::wstring widen(const std::string& text) {
  std::wstring wide(text.size(), L'\0');
  const int size = static_cast<int>(text.size());
  wide.resize(
      static_cast<std::size_t>(MultiByteToWideChar(utf8_code_page, 0, text.data(), size, wide.data(), size)));
  return wide;
}

inline std::string narrow(std::wstring_view wide) {
  std::string text(3 * wide.size(), '\0');
  text.resize(static_cast<std::size_t>(WideCharToMultiByte(utf8_code_page, 0, wide.data(),
                                                           static_cast<int>(wide.size()), text.data(),
                                                           static_cast<int>(text.size()), nullptr, nullptr)));
  return text;
}

inline file open_file(const std::string& path) {
  constexpr int share_with_all = 0x40;  // _SH_DENYNO
  return file(_wfsopen(widen(path).c_str(), L"rbN", share_with_all));
}

inline std::string read_file(const std::string& path, std::size_t limit) {
  return read_start(open_file(path), limit);
}

inline bool exists(const std::string& path) { return _waccess(widen(path).c_str(), 0) == 0; }

inline std::string real_path(const std::string& path) {
  std::wstring full(longest_path, L'\0');
  return _wfullpath(full.data(), widen(path).c_str(), full.size()) != nullptr ? narrow(full.c_str()) : path;
}

inline std::vector<std::string> list_folder(const std::string& folder, std::string_view prefix) {
  std::vector<std::string> names;
  struct _wfinddata64_t entry {};
  const std::intptr_t listing = _wfindfirst64(widen(concat({folder, "/", prefix, "*"})).c_str(), &entry);
  if (listing == -1) return names;
  do {
    if (entry.name[0] != L'.') add_line(names, {narrow(entry.name)});
  } while (_wfindnext64(listing, &entry) == 0);
  _findclose(listing);
  return names;
}

inline std::string library_name(std::string_view stem, std::string_view version) {
  // File names carry the major version alone, but for cudart64_110.dll and its elders, and nvrtc64_130_0.dll.
  const std::string_view major = take_until(version, ".");
  return concat({stem, "64_", major, stem == "cudart" ? version : stem == "nvrtc" ? "0_0" : "", ".dll"});
}

inline void pin_module(void (*code)(void*)) {
  constexpr unsigned long pin = 1, from_address = 4;
  HINSTANCE__* module = nullptr;
  GetModuleHandleExW(pin | from_address, reinterpret_cast<const wchar_t*>(code), &module);
}

inline library load_library(const std::string& name_or_path) {
  constexpr unsigned long no_dialog = 1, search_beside_it = 8, no_such_module = 126, no_such_procedure = 127;
  const bool is_path = name_of(name_or_path).size() < name_or_path.size();
  unsigned long mode = 0;
  SetThreadErrorMode(no_dialog, &mode);
  library result;
  result.handle = LoadLibraryExW(widen(is_path ? real_path(name_or_path) : name_or_path).c_str(), nullptr,
                                 is_path ? search_beside_it : 0);
  const unsigned long error = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (result.handle != nullptr) return result;
  result.error = concat({"LoadLibrary failed with error ", error});
  result.lacks_symbol = error == no_such_procedure;
  // Windows does not say which one.
  if (error == no_such_module && is_path && exists(name_or_path)) result.lacking = "one of its DLLs";
  return result;
}

inline void* loaded_library(const std::string& name) { return GetModuleHandleW(widen(name).c_str()); }

inline std::string module_path(void* module_or_null) {
  std::wstring path(longest_path, L'\0');
  path.resize(GetModuleFileNameW(static_cast<HINSTANCE__*>(module_or_null), path.data(), longest_path));
  return narrow(path);
}

inline std::string library_path(void* handle) { return handle != nullptr ? module_path(handle) : ""; }

inline void* symbol_address(void* handle, const char* name) {
  if (handle == nullptr) return nullptr;  // there is no process-wide scope
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HINSTANCE__*>(handle), name));
}

inline std::vector<std::string> search_folders(void* loader) {
  std::vector<std::string> folders;
  add_line(folders, {folder_of(module_path(nullptr))});
  add_line(folders, {environment("SystemRoot"), "\\System32"});
  add_line(folders, {environment("SystemRoot")});
  add_line(folders, {"."});
  const std::string path = concat({environment("PATH")});
  for (std::string_view rest = path; !rest.empty();) add_line(folders, {take_until(rest, path_separator)});
  // Windows would not look here by itself, but Python adds such folders in a way that cannot be read
  // back. A library that is loaded from here is then found by name.
  if (loader != nullptr) add_line(folders, {folder_of(module_path(loader))});
  return folders;
}

inline std::string find_library(const std::string& name, void* loader) {
  for (const std::string& folder : search_folders(loader)) {
    std::string path = concat({folder, "\\", name});
    if (!folder.empty() && exists(path)) return path;
  }
  return library_path(load_library(name).handle);
}

inline bool is_truncated(const std::string& /*path*/) { return false; }  // Windows refuses such files

inline unsigned process_id() { return static_cast<unsigned>(_getpid()); }
inline std::vector<unsigned> ancestors() { return {}; }
inline std::string command_of(unsigned /*pid*/) { return {}; }
inline std::string variable_of(unsigned /*pid*/, std::string_view /*name*/) { return {}; }
inline bool uses_gpu(unsigned /*pid*/) { return false; }
inline std::string host_name() { return concat({environment("COMPUTERNAME")}); }
inline std::string container_kind() {
  return environment("KUBERNETES_SERVICE_HOST") != nullptr ? "kubernetes" : "";
}
inline bool is_wsl() { return false; }
inline bool is_bare_fork() { return false; }
inline std::string kernel_module_release() { return {}; }
inline host_limits read_limits() { return {}; }
inline bool can_start_thread() { return true; }
inline kernel_view read_kernel_view() { return {}; }
inline std::vector<std::string> driver_folders() { return {}; }

inline bool finishes_within(unsigned milliseconds, void (*work)(void*), void* state) {
  struct job {
    void (*work)(void*);
    void* state;
    static unsigned __stdcall run(void* argument) {
      const std::unique_ptr<job> owned(static_cast<job*>(argument));
      owned->work(owned->state);
      return 0;
    }
  };
  job* const handed_over = new job{work, state};
  void* const thread = reinterpret_cast<void*>(_beginthreadex(nullptr, 0, job::run, handed_over, 0, nullptr));
  if (thread == nullptr) return job::run(handed_over) == 0;
  const bool finished = WaitForSingleObject(thread, milliseconds) == 0;
  CloseHandle(thread);
  return finished;
}

}  // namespace convguard::detail::os

#endif
