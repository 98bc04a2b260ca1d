#include "cudnn/kernel.hpp"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "core/memory.hpp"
#include "core/queue.hpp"

namespace sim {

namespace {

constexpr std::int64_t workspace_alignment = 16;

void check_apart(const world& w, const char* noun, const operand& written, const operand& other) {
  if (written.memory != other.memory) return;
  const bool overlap = written.shape.dense() && other.shape.dense()
                           ? written.offset < other.end() && other.offset < written.end()
                           : written.offset == other.offset;
  if (overlap) w.report("overlap", std::string{noun} + " overlaps another of the kernel's operands");
}

// The inputs, then the output, then the workspace if there is one.
std::vector<operand> kernel_operands(const world& w, int device, const kernel& job) {
  std::vector<operand> uses;
  const auto add = [&](const char* noun, const tensor& t, access mode) {
    uses.push_back(kernel_operand(w, device, noun, t.address, footprint{t},
                                  std::max(t.alignment, t.element_bytes()), mode));
  };
  for (const auto& input : job.inputs) add(input.noun, input.layout, access::read);
  add("the output", job.output, job.beta != 0 ? access::update : access::write);
  for (std::size_t i = 0; i < job.inputs.size(); ++i) {
    const auto& [noun, layout, may_be_output] = job.inputs[i];
    bool in_place = may_be_output && layout.address == job.output.address && layout.type == job.output.type;
    for (std::size_t d = 0; in_place && d < layout.dims.size(); ++d) {
      in_place = layout.dims[d] == 1 || layout.strides[d] == job.output.strides[d];
    }
    if (in_place) {
      uses.back().mode = access::update;
    } else {
      check_apart(w, "the output", uses.back(), uses[i]);
    }
  }
  if (job.workspace_bytes != 0) {
    const auto scratch = kernel_operand(w, device, "the workspace", job.workspace,
                                        footprint{job.workspace_bytes}, workspace_alignment, access::scratch);
    for (const auto& use : uses) check_apart(w, "the workspace", scratch, use);
    uses.push_back(scratch);
  }
  return uses;
}

// Moves each value by the largest magnitude among them, towards zero and beyond, so that it stays finite.
void make_wrong(values& result, std::size_t begin, std::size_t end) {
  double peak = 0;
  for (const double value : result) peak = std::isfinite(value) ? std::max(peak, std::fabs(value)) : peak;
  if (peak == 0) peak = 1;
  for (std::size_t i = begin; i < end; ++i) result[i] += result[i] > 0 ? -peak : peak;
}

void overrun(const world& w, const kernel& job) {
  const auto* const past = static_cast<const std::byte*>(job.workspace) + job.workspace_bytes;
  const auto memory = block_at(w, past);
  if (!memory) return;
  const std::size_t offset = address_of(past) - memory->base;
  const operand spill{memory, offset, footprint{std::min<std::size_t>(64, memory->bytes - offset)}};
  std::byte* const data = spill.open();
  for (std::size_t i = 0; i < spill.shape.span(); ++i) data[i] = static_cast<std::byte>(37 * i + 1);
  spill.mark_written();
}

void compute_output(const kernel& job, const std::vector<operand>& uses) {
  std::vector<values> inputs;
  inputs.reserve(job.inputs.size());
  for (std::size_t i = 0; i < job.inputs.size(); ++i)
    inputs.push_back(load(job.inputs[i].layout, uses[i].open()));
  std::byte* const output = uses[job.inputs.size()].open();
  values result = job.compute(inputs);
  const std::size_t count = result.size();

  const bool partial = job.defect == effect::fail_after_partial_write;
  const values before = job.beta != 0 || partial ? load(job.output, output) : values{};
  for (std::size_t i = 0; job.beta != 0 && i < count; ++i) result[i] += job.beta * before[i];

  if (job.defect == effect::nan) result.assign(count, NAN);
  if (job.defect == effect::wrong || partial) make_wrong(result, 0, count);
  if (job.defect == effect::wrong_in_last_tenth) make_wrong(result, count - (count + 9) / 10, count);
  for (std::size_t i = (count + 1) / 2; partial && i < count; ++i) result[i] = before[i];
  store(job.output, output, result);
}

void run_kernel(const world& w, const kernel& job, const std::vector<operand>& uses) {
  const auto& output = uses[job.inputs.size()];
  if (w.setup.compute) {
    compute_output(job, uses);
    output.mark_written();
  } else if (job.defect == effect::fail_after_partial_write) {
    if (output.shape.dense())
      output.memory->written.remove(output.offset, output.offset + (output.shape.span() + 1) / 2);
  } else if (output.mode == access::write) {
    // Adding to what was never written gives garbage, so an update covers nothing new.
    output.mark_written();
  }
  if (job.workspace_bytes != 0) uses.back().spoil();
  if (job.defect == effect::overrun_workspace) overrun(w, job);
}

}  // namespace

operand kernel_operand(const world& w, int device, const char* noun, const void* address,
                       const footprint& shape, std::int64_t alignment, access mode) {
  auto use = resolve(w, noun, address, shape, mode, cudaErrorIllegalAddress);
  if (!use.memory->host_visible() && use.memory->device != device) {
    w.refuse("wrong-device", std::string{noun} + " is on another device", cudaErrorIllegalAddress);
  }
  if (address_of(address) % static_cast<std::uintptr_t>(alignment) != 0) {
    w.refuse("misaligned", std::string{noun} + " is not aligned to " + std::to_string(alignment) + " bytes",
             cudaErrorMisalignedAddress);
  }
  return use;
}

void launch(cudnn_call_state& state, const cudnn_handle& handle, kernel job) {
  auto& w = state.w();
  w.start();
  w.throw_if_sticky();
  expect(w.gpu.compute_capability >= 75 || SIM_REAL(cudnnGetVersion)() < 91100,
         CUDNN_STATUS_EXECUTION_FAILED_CUDART, "no kernel image is available for execution on the device");
  const auto is_null = [](const kernel_input& input) { return input.layout.address == nullptr; };
  expect(job.output.address != nullptr && std::none_of(job.inputs.begin(), job.inputs.end(), is_null),
         CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "a tensor's address is null");
  auto& on = find_stream(w, handle.stream);
  if (state.late_status() != CUDNN_STATUS_SUCCESS) job.defect = effect::fail_after_partial_write;
  if (job.defect == effect::sticky_fault) return submit_crash(w, on, cudaErrorIllegalAddress);

  std::vector<operand> uses;
  try {
    uses = kernel_operands(w, handle.device, job);
  } catch (const cuda_failure& crash) {
    return submit_crash(w, on, crash.status);
  }
  const double milliseconds = 0.004 + static_cast<double>(job.output.bytes()) * 1e-9 + job.milliseconds;
  submit(
      w, on,
      {w.current_call, uses, [&w, job = std::move(job), uses] { run_kernel(w, job, uses); }, milliseconds});
}

tensor broadcast(tensor small, const tensor& large) {
  expect(small.dims.size() == large.dims.size(), CUDNN_STATUS_BAD_PARAM, "the tensors differ in rank");
  for (std::size_t d = 0; d < small.dims.size(); ++d) {
    if (small.dims[d] == large.dims[d]) continue;
    expect(small.dims[d] == 1, CUDNN_STATUS_BAD_PARAM, "a dimension is neither 1 nor that of the output");
    small.dims[d] = large.dims[d];
    small.strides[d] = 0;
  }
  return small;
}

}  // namespace sim
