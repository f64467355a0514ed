// The functions of libibverbs that gpuvet calls. The header's inline functions need no binding.
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "harness/platform/library.hpp"

namespace gpuvet {

inline const std::string verbs_library_name = "libibverbs.so.1";

struct VerbsApi {
  Library library{verbs_library_name};

  // The parentheses keep the header's macros of the same names away.
// NOLINTBEGIN(bugprone-macro-parentheses): `member` is a name being declared.
#define GPUVET_BIND(member, symbol) \
  decltype(&(symbol)) member = library.required<decltype(&(symbol))>(#symbol)
  GPUVET_BIND(device_list, ibv_get_device_list);
  GPUVET_BIND(free_device_list, ibv_free_device_list);
  GPUVET_BIND(device_name, ibv_get_device_name);
  GPUVET_BIND(open_device, ibv_open_device);
  GPUVET_BIND(close_device, ibv_close_device);
  GPUVET_BIND(query_port, ibv_query_port);
  GPUVET_BIND(query_gid, ibv_query_gid);
  GPUVET_BIND(allocate_domain, ibv_alloc_pd);
  GPUVET_BIND(free_domain, ibv_dealloc_pd);
  GPUVET_BIND(register_memory, ibv_reg_mr);
  GPUVET_BIND(deregister_memory, ibv_dereg_mr);
  GPUVET_BIND(create_queue, ibv_create_cq);
  GPUVET_BIND(destroy_queue, ibv_destroy_cq);
  GPUVET_BIND(create_pair, ibv_create_qp);
  GPUVET_BIND(modify_pair, ibv_modify_qp);
  GPUVET_BIND(destroy_pair, ibv_destroy_qp);
  GPUVET_BIND(describe_status, ibv_wc_status_str);
#undef GPUVET_BIND
  // NOLINTEND(bugprone-macro-parentheses)

  // rdma-core has these from releases 28 and 34 on.
  decltype(&ibv_reg_mr_iova2) register_with_options =
      library.optional<decltype(&ibv_reg_mr_iova2)>("ibv_reg_mr_iova2");
  decltype(&ibv_reg_dmabuf_mr) register_dma_buf =
      library.optional<decltype(&ibv_reg_dmabuf_mr)>("ibv_reg_dmabuf_mr");
};

/// The devices that have both a device file and a provider.
class VerbsDevices {
 public:
  explicit VerbsDevices(const VerbsApi& verbs) : list_{verbs.device_list(&count_), verbs.free_device_list} {}

  [[nodiscard]] std::span<ibv_device*> all() const {
    return {list_.get(), list_ ? static_cast<std::size_t>(count_) : 0};
  }

 private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list_;
};

}  // namespace gpuvet
