#include "launcher/worker/children/fork_request.hpp"

#include <sys/mman.h>
#include <sys/socket.h>

#include <cstring>

#include "core/base/affinity.hpp"
#include "core/base/error.hpp"
#include "launcher/worker/children/client_messages.hpp"

namespace hpsweep {

void request_fork(const Child::Options& options, int keeper_socket, int out, int error) {
  const auto first = options.command.begin() + static_cast<int>(options.fork->first_argument);
  const std::string text = client::to_line(client::ForkRequest{
      options.directory, {first, options.command.end()}, options.variables, current_mask()});
  for (const std::string& word : options.command) refuse_nul(word);
  for (const auto& variable : options.variables) refuse_nul(variable.second);
  const File details(::memfd_create("request", MFD_CLOEXEC), "a file in memory");
  details.write(text);

  const std::array descriptors{keeper_socket, out, error, details.descriptor()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptors)> control{};
  char byte = 'f';
  iovec payload{&byte, 1};
  const msghdr message{.msg_iov = &payload,
                       .msg_iovlen = 1,
                       .msg_control = control.data(),
                       .msg_controllen = control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(sizeof descriptors);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), descriptors.data(), sizeof descriptors);
  if (::sendmsg(options.fork->server, &message, MSG_NOSIGNAL) < 0)
    fail_on_file("reach", "the process that holds the imported modules", errno);
}

}  // namespace hpsweep
