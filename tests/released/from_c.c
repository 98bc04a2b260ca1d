/* Each function of the C interface, from C99.
 * CMakeLists.txt says what may change here. */
#include <convguard/compat.h>

#include "from_c.h"

#include <string.h>

#define EXPECT(condition) \
  if (!(condition)) return __LINE__
#define SUCCEEDS(call) EXPECT((call) == CUDNN_STATUS_SUCCESS)

static int step_on(cudnnHandle_t handle, enum legacy_step step, const struct legacy_layer* t) {
  const float one = 1, zero = 0;
  const convguardPreference_t none = CONVGUARD_NO_WORKSPACE, fastest = CONVGUARD_PREFER_FASTEST,
                              limited = CONVGUARD_SPECIFY_WORKSPACE_LIMIT;
  cudnnConvolutionFwdAlgo_t forward = CUDNN_CONVOLUTION_FWD_ALGO_COUNT;
  cudnnConvolutionBwdDataAlgo_t data = CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT;
  cudnnConvolutionBwdFilterAlgo_t filter = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT;
  EXPECT(none == 0 && fastest == 1 && limited == 2);
  SUCCEEDS(convguardGetConvolutionForwardAlgorithm(handle, t->x_desc, t->w_desc, t->conv, t->y_desc, none, 0,
                                                   &forward));
  SUCCEEDS(convguardGetConvolutionBackwardDataAlgorithm(handle, t->w_desc, t->y_desc, t->conv, t->x_desc,
                                                        fastest, 0, &data));
  SUCCEEDS(convguardGetConvolutionBackwardFilterAlgorithm(handle, t->x_desc, t->y_desc, t->conv, t->w_desc,
                                                          limited, 1024, &filter));
  EXPECT(forward < CUDNN_CONVOLUTION_FWD_ALGO_COUNT && data < CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT &&
         filter < CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT);

  switch (step) {
    case forward_step: /* cuDNN has never implemented this algorithm */
      SUCCEEDS(convguardConvolutionForward(handle, &one, t->x_desc, t->x, t->w_desc, t->w, t->conv,
                                           CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, NULL, 0, &zero, t->y_desc,
                                           t->y));
      break;
    case data_step:
      SUCCEEDS(convguardConvolutionBackwardData(handle, &one, t->w_desc, t->w, t->y_desc, t->y, t->conv, data,
                                                NULL, 0, &zero, t->x_desc, t->x));
      break;
    case filter_step:
      SUCCEEDS(convguardConvolutionBackwardFilter(handle, &one, t->x_desc, t->x, t->y_desc, t->y, t->conv,
                                                  filter, NULL, 0, &zero, t->w_desc, t->w));
      break;
    case fused_step:
      SUCCEEDS(convguardConvolutionBiasActivationForward(handle, &one, t->x_desc, t->x, t->w_desc, t->w,
                                                         t->conv, forward, NULL, 0, &zero, t->y_desc, t->y,
                                                         t->bias_desc, t->bias, t->relu, t->y_desc, t->y));
      break;
    case mistaken_step: { /* the output has the input's shape */
      const cudnnStatus_t status = convguardConvolutionForward(
          handle, &one, t->x_desc, t->x, t->w_desc, t->w, t->conv, forward, NULL, 0, &zero, t->x_desc, t->y);
      EXPECT(status / 1000 == CUDNN_STATUS_BAD_PARAM / 1000);
      EXPECT(strstr(convguardGetLastReport(), "invalid-problem") != NULL);
      EXPECT(strstr(convguardGetLastReportJson(), "\"invalid-problem\"") != NULL);
    }
  }
  return 0;
}

int step_from_c(enum legacy_step step, const struct legacy_layer* t) {
  cudnnHandle_t handle = NULL;
  SUCCEEDS(convguardCreate(&handle));
  const int line = step_on(handle, step, t);
  SUCCEEDS(convguardDestroy(handle));
  return line;
}
