# shellcheck shell=bash disable=SC2154
# What makes a folder a release, for scripts/release and scripts/builder. They set `root`.

project_version() { sed -En 's/^project\(ternmq VERSION ([0-9.]+) .*/\1/p' "$root/CMakeLists.txt"; }

# Usage: sign_release DIRECTORY KEY
sign_release() (
  cd "$1" || exit
  sums=$(sha256sum -- *)
  echo "$sums" >SHA256SUMS
  openssl pkeyutl -sign -rawin -inkey "$2" -in SHA256SUMS -out SHA256SUMS.sig
)

signer_of() { openssl pkey -in "$1" -pubout -outform DER | tail -c 32 | od -An -v -tx1 | tr -d ' \n'; }
