/* What compat_test.cpp hands to from_c.c.
 * CMakeLists.txt says what may change here. */
#pragma once

#include <cudnn.h>

#ifdef __cplusplus
extern "C" {
#endif

struct legacy_layer {
  cudnnTensorDescriptor_t x_desc, y_desc, bias_desc;
  cudnnFilterDescriptor_t w_desc;
  cudnnConvolutionDescriptor_t conv;
  cudnnActivationDescriptor_t relu;
  void *x, *w, *y, *bias;
};

enum legacy_step { forward_step, data_step, filter_step, fused_step, mistaken_step };

/* Returns 0, or the line of the first check that fails. */
int step_from_c(enum legacy_step step, const struct legacy_layer* t);

#ifdef __cplusplus
}
#endif
