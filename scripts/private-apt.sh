# shellcheck shell=bash
# Asks this machine's package sources about any architecture, without root and without touching apt's own state.

# Usage: use_private_apt DIRECTORY ARCHITECTURE [OPTION...]
use_private_apt() {
  mkdir -p "$1/lists/partial"
  : >"$1/status"
  apt_options=(-o "Dir::State=$1" -o "Dir::State::status=$1/status" -o "Dir::Cache=$1" -o "APT::Architecture=$2"
    -o "APT::Architectures=$2" -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none "${@:3}")
  private_apt apt-get update -qq
}

private_apt() { "$1" "${apt_options[@]}" "${@:2}"; }
