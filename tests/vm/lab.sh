# shellcheck shell=bash disable=SC2034
# What `fetch-kernels` and `guest` share: where kernels are kept, and what differs by architecture.

LAB=${LINETRACE_LAB:-${XDG_CACHE_HOME:-$HOME/.cache}/linetrace-lab}
ARCH=${ARCH:-amd64}
PATH=$PATH:/usr/sbin:/sbin # depmod and modprobe

die() {
	echo "${0##*/}: $*" >&2
	exit 125
}

case $ARCH in
amd64)
	flavour=cloud-amd64
	suffix=
	# QEMU emulates `rep movsb` a byte at a time, and the kernel prefers it if it has ERMS or FSRM.
	qemu=(qemu-system-x86_64 -cpu "max,la57=off,erms=off,fsrm=off")
	console_device=ttyS0
	virtio_bus=pci
	if [ -w /dev/kvm ] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
		qemu+=(-accel kvm)
	fi
	;;
*)
	# shellcheck source=tests/cross/lab.sh
	. "$(dirname "${BASH_SOURCE[0]}")/../cross/lab.sh"
	;;
esac

# Prints the directory of the kernel of series $1.
kernel_dir() {
	echo "$LAB/$1$suffix"
}

# Points apt at the Debian suites $@, on this machine's mirror, with lists under ./apt.
use_suites() {
	local mirror suite keyring=/usr/share/keyrings/debian-archive-keyring.gpg
	# shellcheck disable=SC2016
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | sed -n 1p)
	[ -n "$mirror" ] || die "apt knows no mirror of Debian; run apt-get update"
	mkdir -p apt/{lists/partial,cache,none}
	for suite; do
		printf "%s [signed-by=$keyring] %s $suite main\n" deb "$mirror" deb-src "$mirror"
	done >apt/list
	: >apt/status # Or apt would prefer the version that is installed here.
	printf '%s "%s";\n' Dir::State::status "$PWD/apt/status" \
		Dir::Etc::sourcelist "$PWD/apt/list" Dir::Etc::sourceparts "$PWD/apt/none" \
		Dir::State::lists "$PWD/apt/lists" Dir::Cache "$PWD/apt/cache" \
		APT::Sandbox::User root Acquire::Retries 3 >apt/conf
	export APT_CONFIG=$PWD/apt/conf
	apt-get -qq update
}

# Prints "6.1" for the release $1, such as 6.1.0-37-cloud-amd64.
series_of() {
	grep -oE '^[0-9]+\.[0-9]+' <<<"$1"
}
