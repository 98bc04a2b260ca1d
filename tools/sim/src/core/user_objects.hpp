// Counts the references to user objects, and runs their destructors.
#pragma once

#include "core/world.hpp"

namespace sim {

/// Gives the graph references of its own to every user object that `source` holds.
void copy_references(world& w, const graph& source, graph& copy);
/// Takes `count` references from the graph, which must hold that many.
void drop_references(world& w, graph& holder, object_id object, std::size_t count);
/// Takes `count` references from the program, which must hold that many.
void drop_program_references(world& w, object_id object, std::size_t count);
/// Destroys a graph and its references. Its pending launches go on.
void erase_graph(world& w, object_id id);

/// Runs the destructor of each user object that has no references and no pending launches.
void run_due_destructors(world& w);

}  // namespace sim
