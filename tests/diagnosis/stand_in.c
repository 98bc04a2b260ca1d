// Plays an old CUDA runtime and cuDNN 7, of which no copy can run without a GPU. Its device is the
// host's memory. STAND_IN_FAULT=abort, hang or wrong makes it misbehave.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef STAND_IN_CUDNN_VERSION
#define STAND_IN_CUDNN_VERSION 7605
#endif

static int plays(const char* fault) {
  const char* wanted = getenv("STAND_IN_FAULT");
  return wanted != NULL && strcmp(wanted, fault) == 0;
}

size_t cudnnGetVersion(void) {
  if (plays("abort")) {
    fputs("Invalid handle. Cannot load symbol cudnnGetVersion\n", stderr);
    abort();
  }
  if (plays("hang")) sleep(100);
  return STAND_IN_CUDNN_VERSION;
}

size_t cudnnGetCudartVersion(void) { return 10000; }
int cudaRuntimeGetVersion(int* version) { return *version = 10000, 0; }
int cudaSetDevice(int device) { return device == 0 ? 0 : 101; }
int cudaMalloc(void** address, size_t bytes) { return (*address = malloc(bytes)) != NULL ? 0 : 2; }
int cudaFree(void* address) { return free(address), 0; }
int cudaMemcpy(void* to, const void* from, size_t bytes, int kind) {
  return kind == 4 && memcpy(to, from, bytes) == to ? 0 : 21;
}

enum { bad_param = 3 };
typedef struct {
  int outer, channels, height, width;
} shape;

static int make(shape** made) { return (*made = calloc(1, sizeof(shape))) != NULL ? 0 : 2; }
int cudnnCreate(shape** handle) { return make(handle); }
int cudnnCreateTensorDescriptor(shape** tensor) { return make(tensor); }
int cudnnCreateFilterDescriptor(shape** filter) { return make(filter); }
int cudnnCreateConvolutionDescriptor(shape** convolution) { return make(convolution); }

int cudnnSetTensor4dDescriptor(shape* tensor, int format, int type, int n, int c, int h, int w) {
  *tensor = (shape){n, c, h, w};
  return format == 0 && type == 0 ? 0 : bad_param;
}

int cudnnSetFilter4dDescriptor(shape* filter, int type, int format, int k, int c, int h, int w) {
  return cudnnSetTensor4dDescriptor(filter, format, type, k, c, h, w);
}

int cudnnSetConvolution2dDescriptor(shape* padding, int pad_h, int pad_w, int stride_h, int stride_w,
                                    int dilation_h, int dilation_w, int mode, int type) {
  *padding = (shape){0, 0, pad_h, pad_w};
  return stride_h * stride_w * dilation_h * dilation_w == 1 && mode == 1 && type == 0 ? 0 : bad_param;
}

static float at(const float* data, const shape* s, int outer, int channel, int row, int column) {
  if (row < 0 || row >= s->height || column < 0 || column >= s->width) return 0;
  return data[((outer * s->channels + channel) * s->height + row) * s->width + column];
}

int cudnnConvolutionForward(const shape* handle, const float* alpha, const shape* xs, const float* x,
                            const shape* ws, const float* w, const shape* padding, int algorithm,
                            void* workspace, size_t bytes, const float* beta, const shape* ys, float* y) {
  if (handle == NULL || algorithm != 0 || (workspace == NULL) != (bytes == 0) || *beta != 0) return bad_param;
  float* out = y;
  for (int n = 0; n < ys->outer; ++n)
    for (int k = 0; k < ys->channels; ++k)
      for (int p = 0; p < ys->height * ys->width; ++p, ++out) {
        *out = 0;
        for (int c = 0; c < ws->channels; ++c)
          for (int r = 0; r < ws->height; ++r)
            for (int s = 0; s < ws->width; ++s)
              *out +=
                  *alpha * at(w, ws, k, c, r, s) *
                  at(x, xs, n, c, p / ys->width + r - padding->height, p % ys->width + s - padding->width);
      }
  if (plays("wrong")) y[5] += 1;
  return 0;
}
