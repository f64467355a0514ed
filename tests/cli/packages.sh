# shellcheck shell=bash
# What the tests of the packages are written with. dpkg and rpm work only in ./root.
set -eE
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
root=$PWD/root
PATH=$PATH:/usr/sbin:/sbin

# pack DEB|RPM FOLDER [CPACK_OPTION]...
pack() {
  PATH=$RPM_TOOLS:$PATH GPUVET_COMPRESS=no "$CPACK" --config "$GPUVET_BUILD/CPackConfig.cmake" -G "$1" -B "$2" "${@:3}" >&2
}

# dpkg takes this machine's glibc to be installed there.
make_root() {
  mkdir -p "$root"/{etc/slurm,usr,var/lib/dpkg,var/log}
  dpkg-query --status libc6 | grep -E '^(Package|Status|Architecture|Version|Maintainer|Description):' >"$root/var/lib/dpkg/status"
  mkdir "$root/var/lib/dpkg/info" && touch "$root/var/lib/dpkg/info/libc6.list"
}
dpkg() { command dpkg --root="$root" --log=/dev/null --force-unsafe-io "$@"; }
rpm() { "$RPM_TOOLS/rpm" --root "$root" --dbpath /var/lib/rpm "$@"; }

# Runs a command as on a node that has the packages.
on_installed_node() {
  # shellcheck disable=SC2016
  unshare --mount sh -ec 'mount -t overlay -o "lowerdir=$0/usr:/usr" packages /usr
    mount -t overlay -o "lowerdir=$0/etc:/etc" packages /etc
    mount --bind "$0/var/lib" /var/lib
    exec "$@"' "$root" "$@"
}

# Each file outside /usr, but for those of dpkg and rpm, with its checksum.
sites_files() { (cd "$root" && find . \( -path ./usr -o -path ./var/lib/dpkg -o -path ./var/lib/rpm \) -prune -o -type f -exec cksum {} + | sort); }

# The links of the installed manual that lead nowhere. The page for developers links to the sources.
dead_links() {
  local page link
  for page in "$root"/usr/share/doc/gpuvet/{.,docs}/*.md; do
    [[ $page != */development.md ]] || continue
    { grep -oP '\]\(\K[^)#:]+(?=[)#])' "$page" || true; } | while read -r link; do
      [[ -e ${page%/*}/$link ]] || echo "${page##*/}: $link"
    done
  done
}

# Other projects' libraries that the package brings without the text of their licence.
libraries_without_licence() {
  local library name
  for library in "$root"/usr/lib/gpuvet/lib*.so.* "$root"/usr/share/gpuvet/minimal-image/usr/lib64/libc.so.6; do
    name=${library##*/lib}
    name=${name%%.so*}
    case $name in
      c) name=glibc ;;
      gcc_s | stdc++ | asan | tsan | ubsan) name=gcc ;;
      z) name=zlib ;;
    esac
    grep -rqsi 'warrant' "$root/usr/share/doc/gpuvet/licenses/$name" || echo "$name"
  done
}
