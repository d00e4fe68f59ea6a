#include "core/checkpoint/pages.hpp"

#include <sys/mman.h>

#include <new>

namespace hpsweep {

Pages::Pages(std::size_t bytes) : start_(nullptr, Unmap{bytes}) {
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  start_.reset(static_cast<char*>(start));
  ::madvise(start, bytes, MADV_HUGEPAGE);
  // A process that a plugin forks would keep the old pages alive beside the new ones.
  ::madvise(start, bytes, MADV_DONTFORK);
}

void Pages::Unmap::operator()(char* start) const { ::munmap(start, bytes); }

void Pages::release() const { ::madvise(data(), size(), MADV_FREE); }

}  // namespace hpsweep
