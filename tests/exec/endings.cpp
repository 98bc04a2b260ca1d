// endings CASE: programs that know only cuDNN, and end in different ways.
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <thread>

namespace {

constexpr auto winograd = CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, fft = CUDNN_CONVOLUTION_FWD_ALGO_FFT,
               plain = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;

class layer {
 public:
  explicit layer(int stride = 1) {
    if (cudnnCreate(&handle_) != CUDNN_STATUS_SUCCESS) std::exit(1);
    cudnnCreateTensorDescriptor(&x_), cudnnCreateTensorDescriptor(&y_);
    cudnnCreateFilterDescriptor(&w_), cudnnCreateConvolutionDescriptor(&convolution_);
    cudnnSetTensor4dDescriptor(x_, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 128, 8, 8);
    cudnnSetTensor4dDescriptor(y_, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 128, 8 / stride, 8 / stride);
    cudnnSetFilter4dDescriptor(w_, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 128, 128, 3, 3);
    set_convolution(stride, CUDNN_DATA_FLOAT);
    cudaMalloc(reinterpret_cast<void**>(&memory_), 3 * part);
    cudaMemset(memory_, 0, 3 * part);
  }

  bool set_convolution(int stride, cudnnDataType_t compute) {
    return cudnnSetConvolution2dDescriptor(convolution_, 1, 1, stride, stride, 1, 1, CUDNN_CROSS_CORRELATION,
                                           compute) == CUDNN_STATUS_SUCCESS;
  }
  bool choose(cudnnConvolutionFwdAlgo_t algorithm) {
    algorithm_ = algorithm;
    return cudnnGetConvolutionForwardWorkspaceSize(handle_, x_, w_, convolution_, y_, algorithm, &bytes_) ==
           CUDNN_STATUS_SUCCESS;
  }
  bool allocate() { return cudaMalloc(&workspace_, bytes_) == cudaSuccess; }
  bool run() {
    const float one = 1, zero = 0;
    return cudnnConvolutionForward(handle_, &one, x_, memory_, w_, memory_ + part, convolution_, algorithm_,
                                   workspace_, bytes_, &zero, y_, memory_ + 2 * part) == CUDNN_STATUS_SUCCESS;
  }

 private:
  static constexpr std::size_t part = 1 << 20;

  cudnnHandle_t handle_ = nullptr;
  cudnnTensorDescriptor_t x_ = nullptr, y_ = nullptr;
  cudnnFilterDescriptor_t w_ = nullptr;
  cudnnConvolutionDescriptor_t convolution_ = nullptr;
  cudnnConvolutionFwdAlgo_t algorithm_ = plain;
  char* memory_ = nullptr;
  void* workspace_ = nullptr;
  std::size_t bytes_ = 0;
};

void* take_all_but(std::size_t spared) {
  std::size_t free = 0, total = 0;
  void* taken = nullptr;
  cudaMemGetInfo(&free, &total);
  cudaMalloc(&taken, free - spared);
  return taken;
}

void hold_the_loaders_lock() {
  static std::atomic<bool> is_held{false};
  std::thread([] {
    dl_iterate_phdr([](dl_phdr_info* /*unused*/, std::size_t /*unused*/,
                       void* /*unused*/) { return is_held = true, pause(); },
                    nullptr);
  }).detach();
  while (!is_held) std::this_thread::yield();
}

/// Children that are forked while other threads keep the guard busy.
bool fork_beside_work() {
  const layer l;
  cudnnGetErrorString(CUDNN_STATUS_SUCCESS);  // the simulator's dlsym is not safe after a fork
  std::atomic<bool> is_done{false};
  std::thread worker([&] {
    while (!is_done) {
      cudnnHandle_t handle = nullptr;
      cudnnCreate(&handle), cudnnDestroy(handle);
    }
  });
  bool all_end = true;
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) cudnnGetErrorString(CUDNN_STATUS_BAD_PARAM), _exit(0);
    int status = 0;
    all_end = waitpid(child, &status, 0) == child && status == 0 && all_end;
  }
  is_done = true;
  worker.join();
  return all_end;
}

/// The child's first call of a function binds it, though the loader's lock is lost there.
bool fork_beside_the_loader() {
  cudnnGetVersion();
  void* const library = dlopen("libc.so.6", RTLD_LAZY);
  hold_the_loaders_lock();
  const pid_t child = fork();
  if (child == 0) alarm(10), cudnnGetErrorString(CUDNN_STATUS_BAD_PARAM), _exit(dlclose(library));
  int status = 0;
  _exit(waitpid(child, &status, 0) == child && status == 0 ? 0 : 1);
}

}  // namespace

int main(int count, char** arguments) try {
  const std::map<std::string, std::function<bool()>> cases{
      {"healthy", [] { return layer().run(); }},
      {"ends-at-once", [] { return _exit(layer().run() ? 0 : 1), false; }},
      {"falls-back-itself",
       [] {
         layer l(2);
         return !l.choose(winograd) && l.choose(plain) && l.run();
       }},
      {"unsupported",
       [] {
         layer l(2);
         return l.choose(winograd) && l.run();
       }},
      {"workspace-last",
       [] {
         layer l;
         l.choose(fft);
         void* const tensors = take_all_but(4 << 20);
         const bool has_run = l.allocate() && l.run();
         return cudaFree(tensors) == cudaSuccess && has_run;
       }},
      {"workspace-asserts",
       [] {
         layer l;
         l.choose(fft), take_all_but(4 << 20);
         if (!l.allocate()) __assert_fail("allocated", __FILE__, __LINE__, "main");
         return l.run();
       }},
      {"gives-up-by-itself",
       [] {
         layer l;
         return l.choose(fft) && !l.allocate();
       }},
      {"bf16", [] { return layer().set_convolution(1, CUDNN_DATA_BFLOAT16); }},
      {"bf16-then-f32",
       [] {
         layer l;
         return l.set_convolution(1, CUDNN_DATA_BFLOAT16) || l.set_convolution(1, CUDNN_DATA_FLOAT);
       }},
      {"reuses-stderr",
       [&] {
         layer l;
         close(STDERR_FILENO);
         return open(arguments[2], O_WRONLY | O_CREAT, 0600) == STDERR_FILENO;
       }},
      {"aborts-beside-the-loader", [] { return layer(), hold_the_loaders_lock(), std::abort(), false; }},
      {"python-is-busy",
       [&] { return dlopen(arguments[2], RTLD_LAZY | RTLD_GLOBAL), take_all_but(8 << 20), layer().run(); }},
      {"survey",
       [] {
         layer l(2);
         return l.choose(plain) && !l.choose(winograd);
       }},
      {"forks", fork_beside_work},
      {"forks-beside-the-loader", fork_beside_the_loader},
  };
  alarm(60);
  return count > 1 && cases.at(arguments[1])() ? 0 : 1;
} catch (const std::exception&) {
  return 2;
}
