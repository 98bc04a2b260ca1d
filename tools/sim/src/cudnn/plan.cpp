#include "cudnn/plan.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>
#include <utility>

namespace sim {

namespace {

using nlohmann::json;

[[noreturn]] void cannot_run(const std::string& what) {
  throw cudnn_failure{CUDNN_STATUS_NOT_SUPPORTED, "the simulator cannot run " + what};
}

template <class Value>
Value translate(const json& name, std::initializer_list<std::pair<const char*, Value>> known) {
  for (const auto& [text, value] : known) {
    if (name == text) return value;
  }
  cannot_run(name.dump());
}

// Walks a plan's graph from its convolution to its output.
class graph_reader {
 public:
  explicit graph_reader(const json& graph) : tensors_{graph.at("tensors")}, nodes_{graph.at("nodes")} {}

  plan_program read() {
    const auto node =
        std::find_if(nodes_.begin(), nodes_.end(), [](const json& n) { return n.contains("dilation"); });
    if (node == nodes_.end()) cannot_run("a graph without a convolution");
    auto& c = program_.problem;
    read_geometry(*node, c);
    const std::array names{node->at(c.pass == direction::backward_data ? "dX" : "X"),
                           node->at(c.pass == direction::backward_filter ? "dW" : "W"),
                           node->at(c.pass == direction::forward ? "Y" : "dY")};
    const std::array slots{&c.x, &c.w, &c.y};
    program_.uids.resize(slots.size());
    for (std::size_t i = 0; i < slots.size(); ++i) {
      const json name = slots[i] == &c.output() ? follow_epilogue(names[i]) : names[i];
      *slots[i] = real_tensor(name);
      program_.uids[i] = uid(name);
    }
    if (program_.epilogue.size() + 1 != nodes_.size()) cannot_run("a graph that is not one chain");
    c.fused = !program_.epilogue.empty();
    if (c.fused && c.beta != 0) cannot_run("a fused convolution with a beta");
    return std::move(program_);
  }

 private:
  static void read_geometry(const json& node, convolution& c) {
    if (node.contains("dX")) c.pass = direction::backward_data;
    if (node.contains("dW")) c.pass = direction::backward_filter;
    node.at(node.contains("pad") ? "pad" : "pad_lower").get_to(c.pad_begin);
    node.at(node.contains("pad") ? "pad" : "pad_upper").get_to(c.pad_end);
    node.at("stride").get_to(c.stride);
    node.at("dilation").get_to(c.dilation);
    c.flip_filter = node.at("mode") == "CUDNN_CONVOLUTION";
    c.alpha = node.at("alpha");
    c.beta = node.at("beta");
  }

  [[nodiscard]] const json& described(const json& name) const {
    for (const auto& each : tensors_) {
      if (each.at("name") == name) return each;
    }
    cannot_run("a graph that lacks the tensor " + name.dump());
  }

  [[nodiscard]] std::int64_t uid(const json& name) const {
    const auto& found = described(name);
    return found.contains("uid") ? found["uid"].get<std::int64_t>() : std::stoll(name.get<std::string>());
  }

  [[nodiscard]] tensor real_tensor(const json& name) const {
    const auto& found = described(name);
    if (found.at("isVirtual") == true || found.at("isByValue") == true || found.at("vectCount") != 1) {
      cannot_run("a convolution on virtual, by-value or vectorised tensors");
    }
    const auto type =
        translate<cudnnDataType_t>(found.at("dataType"), {{"CUDNN_DATA_FLOAT", CUDNN_DATA_FLOAT},
                                                          {"CUDNN_DATA_HALF", CUDNN_DATA_HALF},
                                                          {"CUDNN_DATA_BFLOAT16", CUDNN_DATA_BFLOAT16},
                                                          {"CUDNN_DATA_DOUBLE", CUDNN_DATA_DOUBLE},
                                                          {"CUDNN_DATA_INT8", CUDNN_DATA_INT8},
                                                          {"CUDNN_DATA_INT32", CUDNN_DATA_INT32}});
    return {type, found.at("dim"), found.at("stride"), found.at("ptrAlignment")};
  }

  // Returns the name of the tensor in which the chain ends.
  json follow_epilogue(json name) {
    using operation = pointwise::operation;
    while (described(name).at("isVirtual") == true) {
      const auto node = std::find_if(nodes_.begin(), nodes_.end(), [&](const json& n) {
        return n.contains("pointwiseMode") && (n.at("X") == name || n.value("B", json{}) == name);
      });
      if (node == nodes_.end()) cannot_run("an epilogue that is not pointwise");
      const bool as_first = node->at("X") == name;
      pointwise step;
      step.what = translate<operation>(node->at("pointwiseMode"),
                                       {{"CUDNN_POINTWISE_IDENTITY", operation::identity},
                                        {"CUDNN_POINTWISE_ADD", operation::add},
                                        {"CUDNN_POINTWISE_MUL", operation::multiply},
                                        {"CUDNN_POINTWISE_RELU_FWD", operation::relu},
                                        {"CUDNN_POINTWISE_SIGMOID_FWD", operation::sigmoid},
                                        {"CUDNN_POINTWISE_TANH_FWD", operation::tanh},
                                        {"CUDNN_POINTWISE_ELU_FWD", operation::elu},
                                        {"CUDNN_POINTWISE_SWISH_FWD", operation::swish},
                                        {"CUDNN_POINTWISE_GELU_FWD", operation::gelu},
                                        {"CUDNN_POINTWISE_GELU_APPROX_TANH_FWD", operation::gelu_tanh}});
      step.scale = node->value(as_first ? "alpha1" : "alpha2", 1.0);
      step.operand_scale = node->value(as_first ? "alpha2" : "alpha1", 1.0);
      step.lower = node->value("lowerClip", step.lower);
      step.lower_slope = node->value("lowerClipSlope", step.lower_slope);
      step.upper = node->value("upperClip", step.upper);
      // Releases differ in what they call these.
      if (step.what == operation::elu) step.factor = node->at(node->contains("alpha") ? "alpha" : "eluAlpha");
      if (step.what == operation::swish) step.factor = node->value("beta", node->value("swishBeta", 1.0));
      if (node->contains("B")) {
        const auto& other = node->at(as_first ? "B" : "X");
        step.operand = real_tensor(other);
        program_.uids.push_back(uid(other));
      }
      program_.epilogue.push_back(std::move(step));
      name = node->at("Y");
    }
    return name;
  }

  const json& tensors_;
  const json& nodes_;
  plan_program program_;
};

}  // namespace

std::int64_t read_attribute(cudnnBackendDescriptor_t from, cudnnBackendAttributeName_t name,
                            cudnnBackendAttributeType_t type, std::int64_t capacity, void* elements) {
  const foreign_allocations not_ours;
  std::int64_t count = 0;
  pass_on(SIM_REAL(cudnnBackendGetAttribute)(from, name, type, capacity, &count, elements));
  return count;
}

convolution with_engine(convolution problem, cudnnBackendDescriptor_t config) {
  const own_descriptor engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR};
  auto* raw = engine.get();
  read_attribute(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &raw);
  read_attribute(raw, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &problem.engine);
  std::array<cudnnBackendNumericalNote_t, 32> notes{};
  const auto count = read_attribute(raw, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                    notes.size(), notes.data());
  const auto noted = [&](auto note) { return std::count(notes.begin(), notes.begin() + count, note) != 0; };
  problem.tensor_core = noted(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  // cuDNN gives no note for the non-fused Winograd engine of the filter gradient.
  const bool unnoted_winograd = problem.pass == direction::backward_filter && problem.engine == 17;
  if (noted(CUDNN_NUMERICAL_NOTE_WINOGRAD) || unnoted_winograd) problem.method = method::winograd;
  if (noted(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4)) problem.method = method::fused_winograd;
  if (noted(CUDNN_NUMERICAL_NOTE_FFT)) problem.method = method::fft;
  return problem;
}

plan_program read_plan(cudnnBackendDescriptor_t plan) try {
  constexpr auto as_json = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
  const auto size = read_attribute(plan, as_json, CUDNN_TYPE_CHAR, 0, nullptr);
  std::string text(static_cast<std::size_t>(size), '\0');
  read_attribute(plan, as_json, CUDNN_TYPE_CHAR, size, text.data());
  const auto whole = json::parse(text.c_str());

  auto program = graph_reader{whole.at("operationGraph")}.read();
  program.compute_capability = whole.at("engine").at("smVersion").get<int>() / 10;

  const own_descriptor config{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR};
  auto* raw = config.get();
  read_attribute(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &raw);
  program.problem = with_engine(std::move(program.problem), raw);
  read_attribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                 &program.problem.workspace_bytes);
  return program;
} catch (const std::bad_alloc&) {
  throw;
} catch (const std::exception& error) {
  cannot_run(std::string{"a plan in this form: "} + error.what());
}

}  // namespace sim
