// User objects, which tie a program's resources to the life of a graph.
#include "core/user_objects.hpp"

#include <climits>

#include "cuda/entry.hpp"
#include "cuda/graphs.hpp"

namespace sim {

namespace {

void require_count(unsigned count) { require(count != 0 && count <= INT_MAX); }

user_object& find_user_object(world& w, cudaUserObject_t handle) {
  require(handle != nullptr);
  return w.find(w.user_objects, handle, "user object");
}

void require_owned(const world& w, std::size_t owned, unsigned count) {
  if (count <= owned) return;
  w.refuse("unowned-reference", "gives up more references to a user object than it holds",
           cudaErrorInvalidValue);
}

}  // namespace

SIM_EXPORT cudaError_t cudaUserObjectCreate(cudaUserObject_t* made, void* data, cudaHostFn_t destroy,
                                            unsigned count, unsigned flags) {
  return cuda_call(call::cudaUserObjectCreate, [&](world& w) {
    require(made != nullptr && destroy != nullptr && flags == cudaUserObjectNoDestructorSync);
    require_count(count);
    const object_id id = new_id();
    w.user_objects[id] = {destroy, data, count, 0, {}};
    *made = as_handle<cudaUserObject_t>(id);
  });
}

SIM_EXPORT cudaError_t cudaUserObjectRetain(cudaUserObject_t handle, unsigned count) {
  return cuda_call(call::cudaUserObjectRetain, [&](world& w) {
    require_count(count);
    find_user_object(w, handle).program_references += count;
  });
}

SIM_EXPORT cudaError_t cudaUserObjectRelease(cudaUserObject_t handle, unsigned count) {
  return cuda_release(call::cudaUserObjectRelease, handle, [&](world& w) {
    require_count(count);
    require_owned(w, find_user_object(w, handle).program_references, count);
    drop_program_references(w, address_of(handle), count);
  });
}

SIM_EXPORT cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph_handle, cudaUserObject_t handle,
                                                 unsigned count, unsigned flags) {
  return cuda_call(call::cudaGraphRetainUserObject, [&](world& w) {
    require_count(count);
    require(flags == 0 || flags == cudaGraphUserObjectMove);
    auto& holder = find_graph(w, graph_handle, false);
    auto& object = find_user_object(w, handle);
    if (flags == cudaGraphUserObjectMove) {
      require_owned(w, object.program_references, count);
      object.program_references -= count;
    }
    object.graph_references += count;
    holder.references[address_of(handle)] += count;
  });
}

SIM_EXPORT cudaError_t cudaGraphReleaseUserObject(cudaGraph_t graph_handle, cudaUserObject_t handle,
                                                  unsigned count) {
  return cuda_release(call::cudaGraphReleaseUserObject, handle, [&](world& w) {
    require_count(count);
    auto& holder = find_graph(w, graph_handle, false);
    find_user_object(w, handle);
    const auto held = holder.references.find(address_of(handle));
    require_owned(w, held != holder.references.end() ? held->second : 0, count);
    drop_references(w, holder, address_of(handle), count);
  });
}

}  // namespace sim
