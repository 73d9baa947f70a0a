# shellcheck shell=bash
# Fetches micromamba from its makers' GitHub release, for machines with no conda package manager.

MICROMAMBA_RELEASE=2.9.0-0
# The release holds bin/micromamba of the conda-forge package of that version, unchanged.
MICROMAMBA_SHA256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3
MICROMAMBA_URL=https://github.com/mamba-org/micromamba-releases/releases/download

download() {
  local url=$1 file=$2
  if command -v curl >/dev/null; then
    curl --fail --location --silent --show-error --connect-timeout 30 --retry 2 -o "$file" "$url"
  elif command -v wget >/dev/null; then
    wget --no-verbose --timeout=30 --tries=3 -O "$file" "$url"
  else
    say "neither curl nor wget is installed"
    return 1
  fi
}

sha256() {
  local line
  line=$(sha256sum)
  echo "${line%% *}"
}

# Prints the program's path. A file gets that name only after its checksum has matched.
fetch_micromamba() {
  local url=${PLUGBENCH_MICROMAMBA_URL:-$MICROMAMBA_URL}/$MICROMAMBA_RELEASE/micromamba-linux-64
  local expected=${PLUGBENCH_MICROMAMBA_SHA256:-$MICROMAMBA_SHA256}
  local program=$CACHE/micromamba-${expected:0:12}/micromamba
  local partial=$program.partial actual
  if [[ ! -x $program ]]; then
    say "found no micromamba, mamba or conda; fetching $url"
    mkdir -p "${program%/*}"
    if ! download "$url" "$partial" >&2; then
      rm -f "$partial"
      die "could not fetch it; install micromamba, or set PLUGBENCH_MICROMAMBA_URL to a mirror"
    fi
    actual=$(sha256 <"$partial")
    if [[ $actual != "$expected" ]]; then
      rm -f "$partial"
      die "$url has the wrong checksum, and was not run: SHA-256 $actual, expected $expected"
    fi
    chmod +x "$partial"
    mv "$partial" "$program"
  fi
  echo "$program"
}
