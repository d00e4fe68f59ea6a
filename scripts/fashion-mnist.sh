# shellcheck shell=bash
# Finds or fetches Fashion-MNIST, and exports its directory as FASHION_MNIST. Sourced by ./dev.

: "${state:?}"
fashion_system=/usr/share/datasets/fashion-mnist
fashion_publisher=https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion
fashion_files=(train-images-idx3-ubyte.gz train-labels-idx1-ubyte.gz
  t10k-images-idx3-ubyte.gz t10k-labels-idx1-ubyte.gz)
# Of the four files' contents in that order, so it holds however they were compressed.
fashion_sha256=14410854cf7a289477dcfc7df3f8ec24741e281cdcc425ede0d9a748ca630214

is_fashion_mnist() {
  [[ $(cd "$1" && gzip -dc "${fashion_files[@]}" | sha256sum) == "$fashion_sha256  -" ]]
} 2>/dev/null

# Uses package lists of its own, so it needs neither root nor a recent `apt-get update`.
fashion_from_debian() {
  local apt=(apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache"
    -o "APT::Sandbox::User=$(id -un)")
  mkdir -p lists/partial cache
  "${apt[@]}" update || true
  "${apt[@]}" download dataset-fashion-mnist &&
    dpkg-deb --extract dataset-fashion-mnist_*.deb package &&
    mv "package$fashion_system"/* files/
} >/dev/null 2>&1

fashion_from_publisher() {
  local file
  for file in "${fashion_files[@]}"; do
    curl --fail --silent --show-error --location --connect-timeout 20 --max-time 900 \
      --output "files/$file" "$fashion_publisher/$file" || return
  done
}

fetch_fashion_mnist() {
  local target=$1 source
  hold_lock "$state/.lock"
  [[ -d $target ]] && return
  rm -rf "$state/download" && mkdir -p "$state/download/files" && cd "$state/download" || return
  for source in debian publisher; do
    say "fetching Fashion-MNIST ($source)"
    if "fashion_from_$source" && is_fashion_mnist files; then
      mv files "$target" && rm -rf "$state/download"
      return
    fi
  done
  say "no source gave Fashion-MNIST with the right checksum; put ${fashion_files[*]}" \
    "in a directory, and set FASHION_MNIST to it"
  return 1
}

provide_fashion_mnist() {
  local copy=$state/fashion-mnist
  if [[ -z ${FASHION_MNIST:-} && ! -d $copy ]]; then
    if is_fashion_mnist "$fashion_system"; then
      ln -sfn "$fashion_system" "$copy"
    else
      (fetch_fashion_mnist "$copy") </dev/null || return
    fi
  fi
  export FASHION_MNIST=${FASHION_MNIST:-$copy}
}
