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
	qemu=(qemu-system-x86_64 -cpu "max,la57=off")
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
