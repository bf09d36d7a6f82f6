// What ternmq-ctl can do. Failures are exceptions, whose text is for the user.
#pragma once
#include <filesystem>
#include <string>

#include "config/validate/networking.hpp"
#include "ctl/support/authority.hpp"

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

struct PackCommand {
  std::string file;
  std::string output;
  std::string iso_template;
  std::string signing_key_file;
  std::string disk_key_file;
  bool is_development = false;
  config::NetworkFlags network;
};

struct ShowCommand {
  std::string file;
};

struct VerifyCommand {
  std::string file;
  std::string signer;  // Hex digits or a file name. If empty, any signer or no signature is accepted.
};

struct KeygenCommand {
  std::string file;
};

struct ReleaseCommand {
  std::string directory;
  std::vector<std::string> files;  // Empty for all.
  std::string signer;
};

struct ExplainCommand {
  std::string file;
  std::string topic;
  std::string identity;
  std::string client_id;
  std::optional<config::Role> role;
  std::optional<std::uint16_t> port;
};

void run(const CertCommand& command);
void run(const PasswdCommand& command);
void run(const PackCommand& command);
void run(const ShowCommand& command);
void run(const VerifyCommand& command);
void run(const KeygenCommand& command);
void run(const ReleaseCommand& command);
void run(const ExplainCommand& command);

// Reads the account's password from the terminal or standard input. Returns the hash in password file format.
std::string ask_for_password_hash(const std::string& name, std::uint32_t rounds);
// Packs the file, unless it is already a blob. `command.output` must be empty.
std::string blob_to_send(const PackCommand& command);

}  // namespace ternmq::ctl
