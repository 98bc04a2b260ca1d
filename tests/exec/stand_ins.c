/* The modules that stand beside the guard in the tests. A macro says which this is. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(TENSORFLOW)

int allocate_pool(size_t bytes) {
  void* const found = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuMemAlloc_v2");
  int (*allocate)(void**, size_t) = NULL;
  memcpy((void*)&allocate, (const void*)&found, sizeof allocate);
  void* pool = NULL;
  return allocate(&pool, bytes);
}

#elif defined(TRACER)

#include <cudnn.h>

/* It finds the function to forward to in the way that TRACER_LOOKUP names. */
cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t xDesc,
                                      const void* x, cudnnFilterDescriptor_t wDesc, const void* w,
                                      cudnnConvolutionDescriptor_t convDesc, cudnnConvolutionFwdAlgo_t algo,
                                      void* workSpace, size_t workSpaceSizeInBytes, const void* beta,
                                      cudnnTensorDescriptor_t yDesc, void* y) {
  const char* const way = getenv("TRACER_LOOKUP");
  void* const scope =
      way != NULL && strcmp(way, "handle") == 0 ? dlopen("libcudnn.so.9", RTLD_LAZY) : RTLD_NEXT;
  void* const found = way != NULL && strcmp(way, "version") == 0 ? dlvsym(scope, __func__, "libcudnn.so.9")
                                                                 : dlsym(scope, __func__);
  __typeof__(cudnnConvolutionForward)* next = NULL;
  memcpy((void*)&next, (const void*)&found, sizeof next);
  puts("traced");
  return next(handle, alpha, xDesc, x, wDesc, w, convDesc, algo, workSpace, workSpaceSizeInBytes, beta, yDesc,
              y);
}

#else /* PyTorch, in a Python whose lock another thread never gives up */

#include <unistd.h>

int Py_IsInitialized(void) { return 1; }
int PyGILState_Ensure(void) { return pause(); }

#endif
