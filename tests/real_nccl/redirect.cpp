#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <cstdint>

#include <array>
#include <cctype>
#include <cstring>
#include <span>
#include <string_view>

#include "tests/real_nccl/fake_cuda.hpp"

namespace gpuvet::test {
namespace {

/// movabs $target, %rax; jmp *%rax
constexpr std::array<unsigned char, 12> jump{0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xe0};

// NOLINTBEGIN(performance-no-int-to-ptr): a symbol's address is a number.
void overwrite_with_jump(std::uintptr_t function, void* target) {
  constexpr std::uintptr_t page_size = 4096;
  auto* pages = reinterpret_cast<void*>(function / page_size * page_size);
  auto code = jump;
  std::memcpy(&code[2], static_cast<void*>(&target), sizeof target);
  mprotect(pages, 2 * page_size, PROT_READ | PROT_WRITE);
  std::memcpy(reinterpret_cast<void*>(function), code.data(), code.size());
  mprotect(pages, 2 * page_size, PROT_READ | PROT_EXEC);
}
// NOLINTEND(performance-no-int-to-ptr)

bool is_runtime_function(const Elf64_Sym& symbol, std::string_view name) {
  return ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size >= jump.size() && name.size() > 4 &&
         name.starts_with("cuda") && std::isupper(name[4]) != 0 && name.find('.') == std::string_view::npos;
}

}  // namespace

void redirect_cuda_runtime(const link_map& library) {
  const int descriptor = open(library.l_name, O_RDONLY | O_CLOEXEC);
  const auto size = static_cast<std::size_t>(lseek(descriptor, 0, SEEK_END));
  auto* file = static_cast<char*>(mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0));
  close(descriptor);
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(file);
  const std::span sections{reinterpret_cast<const Elf64_Shdr*>(file + header.e_shoff), header.e_shnum};
  for (const auto& table : sections) {
    if (table.sh_type != SHT_SYMTAB) continue;
    for (const auto& symbol : std::span{reinterpret_cast<const Elf64_Sym*>(file + table.sh_offset),
                                        table.sh_size / sizeof(Elf64_Sym)}) {
      const char* name = file + sections[table.sh_link].sh_offset + symbol.st_name;
      if (!is_runtime_function(symbol, name)) continue;
      void* fake = fake_cuda_function(name);
      overwrite_with_jump(library.l_addr + symbol.st_value,
                          fake != nullptr ? fake : reinterpret_cast<void*>(refuse_cuda_call));
    }
  }
  munmap(file, size);
}

}  // namespace gpuvet::test
