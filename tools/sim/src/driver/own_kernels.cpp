#include "driver/own_kernels.hpp"

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

#include <convguard/detail/kernels/ptx.hpp>

#include "core/queue.hpp"
#include "core/unsimulated.hpp"
#include "driver/checked_launch.hpp"
#include "driver/entry.hpp"

namespace sim {

namespace {

using convguard::detail::kernels::module_texts;

// A handle holds its kernel's number. A function's also holds the context that it was made for.
constexpr object_id own_handle_tag = 0xF0F0, tag_shift = 48, context_shift = 8;

void* own_handle(std::size_t kernel, object_id context = 0) {
  const object_id below_tag = (context << context_shift | kernel) % (object_id{1} << tag_shift);
  return as_handle<void*>(own_handle_tag << tag_shift | below_tag);
}
std::size_t kernel_in(const void* handle) { return address_of(handle) % (1U << context_shift); }

bool has_text(const convguard::detail::kernels::module_text& module, std::string_view image) {
  std::string text;
  for (const char* piece : module.pieces) text += piece != nullptr ? piece : "";
  return text == image;
}

}  // namespace

bool is_own_code(const char* image) {
  return image != nullptr && std::strncmp(image, ".version", 8) == 0 &&
         std::strstr(image, ".entry convguard_") != nullptr;
}

bool is_own_handle(const void* handle) { return address_of(handle) >> tag_shift == own_handle_tag; }

cudaError_t load_own_library(void** library, const char* image) {
  return cuda_call(call::cuLibraryLoadData, [&](world&) {
    const auto* const found = std::find_if(module_texts.begin(), module_texts.end(),
                                           [&](const auto& module) { return has_text(module, image); });
    if (found == module_texts.end())
      end_unsimulated("the program has the kernels of another release of convguard; build both from one");
    give(library, own_handle(static_cast<std::size_t>(found - module_texts.begin())));
  });
}

cudaError_t get_own_kernel(void** kernel, void* library, const char* name) {
  return cuda_call(call::cuLibraryGetKernel, [&](world&) {
    require(name != nullptr);
    require(std::strcmp(name, module_texts.at(kernel_in(library)).entry) == 0, cudaErrorSymbolNotFound);
    give(kernel, library);
  });
}

cudaError_t get_own_function(void** function, void* kernel) {
  return cuda_call(call::cuKernelGetFunction, [&](world& w) {
    give(function, own_handle(kernel_in(kernel), w.device_at(w.thread().device).context));
  });
}

cudaError_t launch_own_kernel(void* function, dim3 grid, dim3 block, cudaStream_t stream, void** parameters) {
  namespace own = convguard::detail::kernels;
  return cuda_call(call::cuLaunchKernel, [&](world& w) {
    const auto most_blocks = static_cast<unsigned>(w.gpu.attributes.at(cudaDevAttrMaxGridDimX));
    require(parameters != nullptr && grid.x >= 1 && grid.x <= most_blocks && grid.y * grid.z == 1 &&
            block.x == own::block_size && block.y * block.z == 1);
    auto& on = find_stream(w, stream);
    if (function != own_handle(kernel_in(function), w.device_at(on.device).context)) {
      w.refuse("dead-object", "the function belongs to another context than the stream",
               cudaErrorInvalidResourceHandle);
    }
    submit_checked(w, on, static_cast<own::kernel>(kernel_in(function)), grid.x,
                   *static_cast<const own::arguments*>(parameters[0]));
  });
}

}  // namespace sim
