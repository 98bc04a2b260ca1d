// The things that CUDA and cuDNN hand out. A handle is the object's id, and no id is used twice.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/block.hpp"
#include "core/timeline.hpp"

namespace sim {

/// A copy, kernel or host function that waits in a stream or in a graph.
struct work {
  const char* by = "";  ///< The call that made it.
  std::vector<operand> operands;
  std::function<void()> run;
  double milliseconds = 0;
};

struct capture {
  object_id id = 0;  ///< Also that of the graph which it fills.
  object_id origin = 0;
  int device = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::thread::id thread;
  bool invalid = false;
  std::map<object_id, timeline> branches;  ///< How far each stream that takes part has come.
};

struct stream {
  enum class role { created, legacy, per_thread };

  object_id id = 0;
  int device = 0;
  role kind = role::created;
  bool blocking = true;
  std::uint64_t ticks = 0;
  timeline reached;
  std::shared_ptr<capture> capturing;
};

struct event {
  int device = 0;
  bool timed = true;
  bool recorded = false;
  timeline point;
  bool captured = false;  ///< Then `point` is a place in that capture.
  std::weak_ptr<capture> captured_in;
};

struct graph {
  int device = 0;
  bool executable = false;
  std::vector<work> nodes;
  timeline last_launch;  ///< Launches of one graph follow each other, whatever their streams.
  std::map<object_id, std::size_t> references;  ///< How many it holds to each user object.
};

struct user_object {
  cudaHostFn_t destroy = nullptr;
  void* data = nullptr;
  std::size_t program_references = 0, graph_references = 0;
  timeline launches;  ///< Those of the graphs that held it. The destructor waits for them.
};

struct pool {
  struct pending_free {
    stamp when;
    std::size_t bytes;
  };

  int device = 0;
  bool is_default = false;
  std::size_t max_bytes = 0;  ///< 0 for no limit.
  std::size_t release_threshold = 0;
  std::size_t reserved = 0, reserved_high = 0;
  std::size_t used = 0, used_high = 0;
  std::map<int, int> reuse_flags;
  std::vector<pending_free> pending;  ///< Freed in stream order, but the host has not seen it happen.
};

/// What cuMemCreate makes. It is given back once it is released and mapped nowhere.
struct physical_memory {
  int device = 0;
  std::size_t bytes = 0;
  bool released = false;
  std::map<std::uintptr_t, std::size_t> mappings;
};

struct module_variable {
  std::size_t bytes = 0;
  std::string initial;            ///< Empty for zeros.
  std::shared_ptr<block> memory;  ///< Null until the program asks for its address.
};
using module_variables = std::map<std::string, module_variable>;

/// What cuModuleLoadData makes.
struct gpu_module {
  std::optional<module_variables> variables;  ///< Known only for a cubin.
};

struct cublas_handle {
  cudaStream_t stream = nullptr;
  int math_mode = 0;
  int pointer_mode = 0;
};

struct cudnn_handle {
  int device = 0;
  cudaStream_t stream = nullptr;
  std::thread::id last_thread;
  int users = 0;
};

}  // namespace sim
