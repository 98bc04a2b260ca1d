// What the kit's program can be asked to do. Each returns the exit status.
#pragma once

#include <cstddef>
#include <string>

namespace kit {

/// The versions and paths of CUDA and cuDNN, if they load. It needs no GPU.
int show_libraries();
/// cuDNN's own description of the card.
int describe_card();

// These answer problems: see problems.hpp.

/// Runs each, and compares its result with the reference.
int check_results();
/// cuDNN's ranking and convguard's plans, on the live card.
int rank_live();
/// The same from a description, as `convguard plan` gives them.
int rank_described(const std::string& file);
/// Times convguard against the fastest engine.
int time_tuned();
/// Times it at 8 MiB against the next engine that fits.
int time_limited();
/// Times its own kernels against a copy and against cuDNN.
int time_own_kernels();
/// Times the plans that its estimate chooses between.
int time_estimates();

/// Prints the name and the question of each experiment.
int list_experiments();
int run_experiment(const std::string& name);
/// One try of the experiment on starting, on a card with `free_bytes`. With `fill`, this process takes all
/// that is left once it has its CUDA context.
int start_once(std::size_t free_bytes, bool fill);

}  // namespace kit
