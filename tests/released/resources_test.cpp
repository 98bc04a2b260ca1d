// The owners of handles, streams, events and memory.
// CMakeLists.txt says what may change here.
#include "support.hpp"

TEST_CASE("handles, streams and events") {
  static_assert(move_only<cg::handle> && move_only<cg::stream> && move_only<cg::event>);
  static_assert(std::is_same_v<decltype(cg::borrow), const cg::borrow_t>);
  const cg::handle made(cg::options{});
  CHECK(cg::handle(cg::borrow, made.get()).get() == made.get());
  cudaStream_t bound = nullptr;
  CHECK(cudnnGetStream(made.get(), &bound) == CUDNN_STATUS_SUCCESS);

  const cg::stream usual, apart(cudaStreamNonBlocking);
  CHECK(cg::stream(cg::borrow, usual.get()).get() == usual.get());
  unsigned flags = 0;
  CHECK((cudaStreamGetFlags(usual.get(), &flags) == cudaSuccess && flags == cudaStreamDefault));
  CHECK((cudaStreamGetFlags(apart.get(), &flags) == cudaSuccess && flags == cudaStreamNonBlocking));

  cg::event start, stop(cudaEventBlockingSync);
  CHECK(cg::event(cg::borrow, start.get()).get() == start.get());
  start.record(usual.get());
  stop.record(usual.get());
  start.synchronize();
  usual.synchronize();
  const float elapsed = stop.milliseconds_since(start);
  CHECK(elapsed >= 0);
}

TEST_CASE("device buffers") {
  static_assert(move_only<cg::device_buffer> && only_explicitly<cg::device_buffer, size_t>);
  static_assert(std::is_same_v<decltype(cg::device_buffer().data()), void*>);
  CHECK((cg::device_buffer().data() == nullptr && cg::device_buffer(0).bytes() == 0));
  cg::device_buffer buffer(floats{1, 2, 3});
  CHECK(buffer.bytes() == 12);
  cg::device_buffer(cg::borrow, buffer.data(), 4).upload(floats{7});
  CHECK(buffer.download<float>() == floats{7, 2, 3});
  CHECK_THROWS_AS(buffer.upload(floats(4)), cg::usage_error);
  constexpr size_t too_much = size_t{1} << 46;
  CHECK(thrown<cg::memory_error>([] { return cg::device_buffer(too_much); }).memory.needed_bytes == too_much);
}
