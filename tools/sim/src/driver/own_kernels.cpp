#include "driver/own_kernels.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <string>
#include <string_view>

#include "core/queue.hpp"
#include "core/unsimulated.hpp"
#include "driver/checked_launch.hpp"
#include "driver/entry.hpp"

namespace sim {

namespace {

// A handle holds its kernel's number. A function's also holds the context that it was made for.
constexpr object_id own_handle_tag = 0xF0F0, tag_shift = 48, context_shift = 8;

void* own_handle(std::size_t kernel, object_id context = 0) {
  const object_id below_tag = (context << context_shift | kernel) % (object_id{1} << tag_shift);
  return as_handle<void*>(own_handle_tag << tag_shift | below_tag);
}
std::size_t kernel_in(const void* handle) { return address_of(handle) % (1U << context_shift); }

struct loaded_text {
  explicit loaded_text(const char* image) : text{image}, kernel{text} {}

  std::string text;
  ptx::program kernel;
};

// The library never unloads one, whatever becomes of the machine. The world's lock guards them.
std::deque<loaded_text>& loaded_texts() {
  static auto* const all = new std::deque<loaded_text>;
  return *all;
}

ptx::program& program_of(const void* handle) { return loaded_texts().at(kernel_in(handle)).kernel; }

}  // namespace

bool is_own_code(const char* image) {
  return image != nullptr && std::strncmp(image, ".version", 8) == 0 &&
         std::strstr(image, ".entry convguard_") != nullptr;
}

bool is_own_handle(const void* handle) { return address_of(handle) >> tag_shift == own_handle_tag; }

cudaError_t load_own_library(void** library, const char* image) {
  return cuda_call(call::cuLibraryLoadData, [&](world&) {
    auto& all = loaded_texts();
    const auto is_it = [image](const loaded_text& each) { return each.text == image; };
    const auto number = static_cast<std::size_t>(std::find_if(all.begin(), all.end(), is_it) - all.begin());
    try {
      if (number == all.size()) all.emplace_back(image);
    } catch (const ptx::unreadable& unknown) {
      end_unsimulated(std::string{"a kernel of convguard's cannot be interpreted: "} + unknown.what());
    }
    if (all[number].kernel.parameter_bytes() != sizeof(convguard::detail::kernels::arguments))
      end_unsimulated("the program has the kernels of another release of convguard; build both from one");
    give(library, own_handle(number));
  });
}

cudaError_t get_own_kernel(void** kernel, void* library, const char* name) {
  return cuda_call(call::cuLibraryGetKernel, [&](world&) {
    require(name != nullptr);
    require(program_of(library).entry() == name, cudaErrorSymbolNotFound);
    give(kernel, library);
  });
}

cudaError_t get_own_function(void** function, void* kernel) {
  return cuda_call(call::cuKernelGetFunction, [&](world& w) {
    require(program_of(kernel).target() <= w.gpu.compute_capability, cudaErrorInvalidPtx);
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
    submit_checked(w, on, program_of(function), grid.x, *static_cast<const own::arguments*>(parameters[0]));
  });
}

}  // namespace sim
