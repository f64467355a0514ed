// The verdict on what PyTorch sees.
#pragma once
#include "harness/judge/judgement.hpp"
#include "harness/model/node_view.hpp"
#include "harness/model/pytorch.hpp"

namespace gpuvet {

Judgement judge_pytorch(const PyTorchView& torch, const NodeView& node);

}  // namespace gpuvet
