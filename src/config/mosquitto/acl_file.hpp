// Reads Mosquitto's ACL file.
#pragma once
#include "config/model/files.hpp"

namespace ternmq::config {

Policy read_acl_file(const File& file, Report& report);

}  // namespace ternmq::config
