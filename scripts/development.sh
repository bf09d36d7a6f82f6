# shellcheck shell=bash disable=SC2154
# What scripts/run, scripts/boot and scripts/builder share. They set `root` and `dir`, and define `fail`.

bin=$root/build/release/bin

is_between() { [[ $1 =~ ^[1-9][0-9]{0,8}$ ]] && (($2 <= $1 && $1 <= $3)); }

is_answering() { (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

require_free_port() {
  ! is_answering "$1" || fail "port $1 is in use; stop what listens there, or choose another with --port"
}

build_template() {
  grep -qs ternmq-aarch64 build/release/build.ninja || cmake --preset release -DTERNMQ_UNIKERNEL=ON >/dev/null
  cmake --build --preset release --target ternmq-ctl ternmq-template
}

issue() {
  local file=$1 days=3650
  shift
  [[ $file != ca ]] || days=7300
  [[ -e $dir/$file.crt ]] || "$bin/ternmq-ctl" cert "$@" --dir "$dir" --days "$days"
}

issue_development_certificates() {
  issue ca ca "ternmq development CA"
  issue server server localhost 127.0.0.1 ::1 "$HOSTNAME"
  issue sensor-1 device sensor-1
  issue dashboard service dashboard
  issue admin operator admin
}

as() { printf -- '-h localhost -p %s --cafile %q --cert %q --key %q' "$2" "$dir/ca.crt" "$dir/$1.crt" "$dir/$1.key"; }

print_tls_lines() {
  cat <<LINES

Paste these into other terminals. Over mutual TLS, as a service and as a device:
  mosquitto_sub $(as dashboard "$1") -v -t 'devices/#'
  mosquitto_pub $(as sensor-1 "$1") -r -t devices/sensor-1/temperature -m 21.5
LINES
}
