#include "core/user_objects.hpp"

#include <algorithm>
#include <utility>

#include "core/queue.hpp"

namespace sim {

namespace {

void retire_if_unreferenced(world& w, object_id id) {
  auto& object = w.user_objects.at(id);
  if (object.program_references != 0 || object.graph_references != 0) return;
  w.unreferenced.push_back(std::move(object));
  w.user_objects.erase(id);
}

bool has_pending_launches(const world& w, const user_object& object) {
  return std::any_of(w.queue.begin(), w.queue.end(),
                     [&](const queued_work& queued) { return object.launches.covers(queued.when); });
}

}  // namespace

void copy_references(world& w, const graph& source, graph& copy) {
  for (const auto& [object, count] : source.references) {
    copy.references[object] += count;
    w.user_objects.at(object).graph_references += count;
  }
}

void drop_references(world& w, graph& holder, object_id object, std::size_t count) {
  holder.references.at(object) -= count;
  if (holder.references.at(object) == 0) holder.references.erase(object);
  auto& held = w.user_objects.at(object);
  held.graph_references -= count;
  held.launches.include(holder.last_launch);
  retire_if_unreferenced(w, object);
}

void drop_program_references(world& w, object_id object, std::size_t count) {
  w.user_objects.at(object).program_references -= count;
  retire_if_unreferenced(w, object);
}

void erase_graph(world& w, object_id id) {
  auto& gone = w.graphs.at(id);
  for (const auto& [object, count] : std::map{gone.references}) drop_references(w, gone, object, count);
  w.graphs.erase(id);
}

void run_due_destructors(world& w) {
  if (w.unreferenced.empty() || w.thread().in_host_function) return;
  for (auto& object : std::exchange(w.unreferenced, {})) {
    if (has_pending_launches(w, object)) {
      w.unreferenced.push_back(std::move(object));
      continue;
    }
    // The destructor tells the program that these launches have finished.
    w.host.include(object.launches);
    call_host_function(w, object.destroy, object.data);
  }
}

}  // namespace sim
