// What ternmq-ctl can do. Failures are exceptions, whose text is for the user.
#pragma once
#include <filesystem>
#include <string>

#include "ctl/authority.hpp"

namespace ternmq::ctl {

struct CertCommand {
  Request request;
  std::filesystem::path directory = ".";
  bool replaces = false;
};

struct PasswdCommand {
  std::filesystem::path file;
  std::string name;
  std::uint32_t rounds = 10'000;
  bool deletes = false;
};

void run(const CertCommand& command);
void run(const PasswdCommand& command);

}  // namespace ternmq::ctl
