// Checks that a problem describes a convolution, and says which argument is wrong if not.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>

#include <convguard/core/problem.hpp>
#include <convguard/detail/problem/overlap.hpp>
#include <convguard/detail/problem/refuse.hpp>

namespace convguard::detail {

/// The bound on each extent, padding, filter stride and dilation: cuDNN holds them in 32 bits.
inline constexpr std::int64_t largest_extent = std::numeric_limits<std::int32_t>::max();
/// The bound on a tensor's elements and span. It keeps every size computed from them inside 64 bits.
inline constexpr double most_elements = 0x1p48;

[[noreturn]] inline void invalid(pieces message, pieces remedy) {
  refuse(cause::invalid_problem, message, remedy);
}

CONVGUARD_COLD inline void validate_shape(const char* name, const dims& shape, std::size_t rank,
                                          bool may_be_empty) {
  if (shape.size() < 3 || shape.size() > dims::capacity) {
    invalid({name, " has ", shape.size(), " dimensions"},
            {"give it 3, 4 or 5: two for batch (or filters) and channels, then 1 to 3 spatial ones"});
  }
  if (shape.size() != rank) {
    invalid({name, " has ", shape.size(), " dimensions, but the input has ", rank},
            {"give ", name, " ", rank, " dimensions"});
  }
  double elements = 1;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t least = axis == 0 && may_be_empty ? 0 : 1;
    if (shape[axis] < least || shape[axis] > largest_extent) {
      invalid({name, " is ", to_string(shape), ", but its size ", shape[axis], " on axis ", axis,
               " is out of range"},
              {"make that size between ", least, " and ", largest_extent});
    }
    elements *= static_cast<double>(std::max<std::int64_t>(shape[axis], 1));
  }
  if (elements > most_elements) {
    invalid({name, " is ", to_string(shape), ", which is too large"}, {"keep a tensor within 2^48 elements"});
  }
}

CONVGUARD_COLD inline void validate_type(const char* name, dtype type, std::initializer_list<dtype> allowed,
                                         dtype inputs) {
  if (std::find(allowed.begin(), allowed.end(), type) != allowed.end()) return;
  std::string choices;
  for (const dtype_row& row : dtype_table) {
    if (std::find(allowed.begin(), allowed.end(), row.type) != allowed.end())
      append(choices, {choices.empty() ? "" : " or ", row.name});
  }
  invalid({name, " is ", to_string(type), ", which does not go with ", to_string(inputs), " inputs"},
          {"make ", name, " ", choices});
}

inline void validate_output_type(const char* name, dtype type, dtype inputs) {
  validate_type(name, type, {inputs, row_of(inputs).compute, is_integer(inputs) ? dtype::int32 : inputs},
                inputs);
}

CONVGUARD_COLD inline void validate_memory(const char* name, const tensor_desc& t, bool written) {
  const dtype type = t.type;
  if (t.strides.size() != t.shape.size()) {
    invalid({name, " has ", t.strides.size(), " strides, but ", t.shape.size(), " dimensions"},
            {"give it ", t.shape.size(), " strides, one for each dimension"});
  }
  if (t.shape[0] == 0) return;
  double span = 0;
  for (std::size_t axis = 0; axis < t.shape.size(); ++axis) {
    span += static_cast<double>(t.shape[axis] - 1) * static_cast<double>(t.strides[axis]);
    if ((t.shape[axis] > 1 && t.strides[axis] < 1) || span > most_elements) {
      invalid({name, " has strides ", to_string(t.strides), ": ", t.strides[axis], " is out of range"},
              {"make each stride at least 1, and keep the tensor's span within 2^48 elements"});
    }
  }
  if (t.alignment < size_of(type) || t.alignment != alignment_of(t.alignment)) {
    invalid({name, " is aligned to ", t.alignment, " bytes"},
            {"align it to a power of two between ", size_of(type), " bytes (its element size) and 16 bytes"});
  }
  if (written && overlaps_itself(t)) {
    invalid({name, " is written, but its strides ", to_string(t.strides), " make its elements overlap"},
            {"use strides such as ", to_string(packed_strides(t.shape, layout::nchw))});
  }
}

CONVGUARD_COLD inline void validate_per_axis(const char* name, const dims& values, std::size_t rank,
                                             std::int64_t least) {
  if (values.size() != 1 && values.size() != rank - 2) {
    invalid({name, " has ", values.size(), " values, but the input is ", rank - 2, "-D"},
            {"give a single value, or one for each of the ", rank - 2, " spatial axes"});
  }
  for (const std::int64_t value : values) {
    if (value >= least && value <= largest_extent) continue;
    invalid({name, " is ", to_string(values), ", which is out of range"},
            {"make each value between ", least, " and ", largest_extent});
  }
}

inline void validate_geometry(const geometry& g, std::size_t rank) {
  validate_per_axis("padding", g.pad_begin, rank, 0);
  if (!g.pad_end.empty()) validate_per_axis("end padding", g.pad_end, rank, 0);
  validate_per_axis("stride", g.strides, rank, 1);
  validate_per_axis("dilation", g.dilations, rank, 1);
  validate_per_axis("groups", {g.group_count}, rank, 1);
}

/// The forward output's shape, for an input and a filter that it checks against each other.
CONVGUARD_COLD inline dims checked_output_shape(const char* input_name, const dims& x,
                                                const char* filter_name, const dims& w, const geometry& g) {
  validate_shape(input_name, x, x.size(), true);
  validate_shape(filter_name, w, x.size(), false);
  validate_geometry(g, x.size());
  const std::int64_t groups = g.group_count;
  if (x[1] % groups != 0 || w[0] % groups != 0) {
    invalid({"groups is ", groups, ", which does not divide both the ", x[1], " channels of ", input_name,
             " and the ", w[0], " filters of ", filter_name},
            {"choose a common divisor, such as 1"});
  }
  if (w[1] != x[1] / groups) {
    // The likeliest mistake with channels-last data is to write its extents in that order too.
    const std::int64_t last = x[x.size() - 1];
    const bool looks_channels_last = last == w[1] * groups || last == w[w.size() - 1] * groups;
    const bool groups_would_fit = x[1] % w[1] == 0 && w[0] % (x[1] / w[1]) == 0;
    invalid(
        {filter_name, " has ", w[1], w[1] == 1 ? " input channel" : " input channels", " per group, but ",
         input_name, " has ", x[1] / groups},
        {"make ", filter_name, "'s second dimension ", x[1] / groups,
         groups_would_fit ? concat({", or set groups to ", x[1] / w[1]}) : "",
         looks_channels_last ? ". Shapes are written channels first (N, C, H, W), whatever the layout" : ""});
  }
  dims y{x[0], w[0]};
  for (std::size_t axis = 2; axis < x.size(); ++axis) {
    const axis_geometry a = along(g, axis);
    y.push_back(a.output(x[axis], w[axis]));
    if (y[axis] > 0) continue;
    const std::int64_t padded = x[axis] + a.pad_begin + a.pad_end;
    invalid({filter_name, " spans ", a.reach(w[axis]), " positions on axis ", axis, ", but ", input_name,
             " has only ", padded, ", including padding"},
            {"increase the padding by ", a.reach(w[axis]) - padded, ", or use a smaller filter or dilation"});
  }
  return y;
}

/// For a bias, its gradient or a scale: one value for each channel of `output`, and if allowed for each
/// sample.
CONVGUARD_COLD inline void validate_per_channel(const char* name, const tensor_desc& values,
                                                const dims& output, dtype inputs, bool written,
                                                bool per_sample = false) {
  const auto spread = [&output](std::int64_t samples) {
    dims full{samples, output[1]};
    while (full.size() < output.size()) full.push_back(1);
    return full;
  };
  const dims& shape = values.shape;
  const dims matrix{output[0], output[1]};
  if (shape != dims{output[1]} && shape != spread(1) &&
      !(per_sample && (shape == matrix || shape == spread(output[0])))) {
    invalid({name, " is ", to_string(shape), ", but needs one value per channel"},
            {"make its shape ", output[1], " or ", to_string(spread(1)),
             per_sample ? concat({"; or ", to_string(matrix), ", for each sample"}) : ""});
  }
  validate_type(name, values.type, {is_integer(inputs) ? dtype::f32 : inputs, row_of(inputs).compute},
                inputs);
  validate_memory(name, values, written);
}

inline void validate_scale(const char* name, double value, dtype type) {
  const double largest = row_of(type).compute == dtype::f64
                             ? std::numeric_limits<double>::max()
                             : static_cast<double>(std::numeric_limits<float>::max());
  if (!is_finite(value) || std::fabs(value) > largest)
    invalid({name, " is ", value}, {"use a finite value that fits in the compute type"});
}

CONVGUARD_COLD inline void validate_activation(const problem& p) {
  if (static_cast<std::size_t>(p.activation) >= activation_table.size())
    invalid({"the activation is ", static_cast<int>(p.activation)}, {"use a value of convguard::activation"});
  validate_scale("the activation's parameter", p.activation_parameter, input_type(p));
  if (p.activation_parameter != 0 && !takes_parameter(p.activation)) {
    invalid({"the activation is ", to_string(p.activation), ", which takes no parameter"},
            {"leave the parameter out; only leaky ReLU and ELU have one"});
  }
}

CONVGUARD_COLD inline void validate_residual(const problem& p, role r) {
  const char* const name = argument_name(p, r);
  const tensor_desc &output = p.output(), *t = find_tensor(p, r);
  validate_scale(r == role::residual ? "the residual's scale" : "the second residual's scale", scale_of(p, r),
                 input_type(p));
  if (t != nullptr && t->shape != output.shape) {
    invalid({name, " is ", to_string(t->shape), ", but the output is ", to_string(output.shape)},
            {"make the residual ", to_string(output.shape), " too"});
  }
  if (t != nullptr) {
    validate_type(name, t->type, {output.type, is_in_place(p, r) ? output.type : input_type(p)}, output.type);
    validate_memory(name, *t, false);
  }
  if (is_in_place(p, r) && (t == nullptr || !same_positions(*t, output))) {
    invalid({name, " has the same address as the output, but different strides"},
            {"give it the strides ", to_string(output.strides), ", or memory of its own"});
  }
}

/// Refuses an epilogue with a part too many, or with one that depends on a missing part.
CONVGUARD_COLD inline void validate_parts(const problem& p) {
  using surplus = epilogue::surplus;
  if (p.refused == surplus::bias) invalid({"the epilogue has a third bias"}, {"add two of them beforehand"});
  if (p.refused == surplus::channel_scale)
    invalid({"the epilogue has two channel scales"}, {"multiply them beforehand"});
  if (p.refused == surplus::activation) invalid({"the epilogue has two different activations"}, {"keep one"});
  if (p.refused == surplus::residual || (p.second_residual && p.residual_after))
    invalid({"the epilogue has two residuals on one side of the activation"}, {"add them beforehand"});
  if (p.second_bias && !p.bias) invalid({"the problem has second_bias, but no bias"}, {"give it as bias"});
  if ((p.residual_after || p.second_residual) && !p.residual) {
    const char* const name = p.residual_after ? "residual_after" : "second_residual";
    invalid({name, " is set, but the problem has no residual"}, {"give it one, or clear ", name});
  }
}

CONVGUARD_COLD inline void validate_epilogue(const problem& p) {
  validate_parts(p);
  const dtype inputs = input_type(p);
  validate_scale("alpha", p.alpha, inputs);
  validate_scale("beta", p.beta, inputs);
  validate_activation(p);
  if (p.direction == direction::backward_filter && has_epilogue(p)) {
    invalid({"a filter gradient cannot have a bias, a residual, a channel scale or an activation"},
            {"set only alpha and beta in its epilogue"});
  }
  for (const role r : {role::bias, role::second_bias, role::scale}) {
    if (const tensor_desc* t = find_tensor(p, r))
      validate_per_channel(argument_name(p, r), *t, p.output().shape, inputs, false, r != role::scale);
  }
  for (const role r : residual_roles) validate_residual(p, r);
}

inline dims transposed_shape(const dims& x, const dims& w, const geometry& g) {
  dims y{x[0], w[1] * g.group_count};
  for (std::size_t axis = 2; axis < x.size(); ++axis) {
    const axis_geometry a = along(g, axis);
    y.push_back(a.end_of_last_filter(x[axis], w[axis]) - a.pad_end);
  }
  return y;
}

inline std::int64_t most_output_padding(const geometry& g, std::size_t axis) {
  return std::max(along(g, axis).stride, along(g, axis).dilation) - 1;
}

/// Whether `p` is a transposed layer with a valid output padding. If that is a stride or more, the forward
/// formula does not hold for its shapes.
inline bool is_transposed_shape(const problem& p) {
  const dims least = transposed_shape(p.y.shape, p.w.shape, p.geometry);
  bool fits = p.is_transposed && p.direction == direction::backward_data && p.y.shape[0] == p.x.shape[0] &&
              p.y.shape[1] == p.w.shape[0];
  for (std::size_t axis = 2; axis < least.size(); ++axis) {
    fits = fits && p.x.shape[axis] >= least[axis] &&
           p.x.shape[axis] - least[axis] <= most_output_padding(p.geometry, axis);
  }
  return fits;
}

CONVGUARD_COLD inline void validate_types(const problem& p) {
  const dtype inputs = input_type(p);
  const role written = output_role(p.direction);
  const char* const first = argument_name(p, written == role::x ? role::y : role::x);
  if (inputs == dtype::int32)
    invalid({first, " is int32, which only an output can be"}, {"make the inputs int8"});
  if (inputs == dtype::int8 && written != role::y)
    invalid({first, " is int8, which only a forward convolution takes"}, {"use a floating-point type"});
  const role second = written == role::w ? role::y : role::w;
  validate_type(argument_name(p, second), find_tensor(p, second)->type, {inputs}, inputs);
  validate_output_type(argument_name(p, written), p.output().type, inputs);
}

/// Throws `invalid_problem` unless `p` is a convolution within the limits above.
CONVGUARD_COLD inline void validate(const problem& p) {
  const auto name = [&p](role r) { return argument_name(p, r); };
  const dims expected = checked_output_shape(name(role::x), p.x.shape, name(role::w), p.w.shape, p.geometry);
  validate_shape(name(role::y), p.y.shape, expected.size(), true);
  if (p.y.shape != expected && !is_transposed_shape(p)) {
    const bool blame_output = p.is_transposed && p.y.shape[1] == expected[1];
    const role r = blame_output ? role::x : role::y;
    invalid({name(r), " is ", to_string(find_tensor(p, r)->shape),
             ", which does not match the other shapes, padding, stride and dilation"},
            {"make it ",
             to_string(blame_output ? transposed_shape(p.y.shape, p.w.shape, p.geometry) : expected)});
  }
  validate_types(p);
  for (const role r : {role::x, role::w, role::y}) {
    validate_memory(name(r), *find_tensor(p, r), r == output_role(p.direction));
  }
  validate_epilogue(p);
}

/// Throws `invalid_problem` if the output overlaps this input.
inline void validate_apart(const char* output_name, const tensor_desc& output, const void* output_at,
                           const char* name, const tensor_desc& input, const void* at) {
  if (may_overlap(output, address_of(output_at), input, address_of(at))) {
    invalid({output_name, " is written, but overlaps ", name, " in memory"},
            {"give ", output_name, " memory of its own; a convolution cannot work in place"});
  }
}

}  // namespace convguard::detail
