#include "record/host/perf_rings.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/util/array.h"
#include "lib/util/error.h"

#define READER_NICE (-20)
#define JOIN_RETRY (20 * G_TIME_SPAN_MILLISECOND)
/* A ring with less room than this may have refused a record: a sample is at most about as long. */
#define FULL_MARGIN 8192

struct ring {
	struct rings *rings;
	unsigned int number;
	int cpu, fd;
	struct perf_event_mmap_page *page;
	GMutex lock;
	GByteArray *wrapped; /* room for a record that runs over the end */
	pthread_t thread;
	bool started;
};

struct rings {
	struct ring_options options;
	GPtrArray *all;
	int stop;	   /* an eventfd that ends the readers */
	cpu_set_t allowed; /* our affinity, which usually leaves out isolated CPUs */
	bool overflowed;
};

int perf_open(struct perf_event_attr attr, pid_t task, int cpu)
{
	attr.size = sizeof(attr);
	attr.use_clockid = true;
	attr.clockid = CLOCK_MONOTONIC;
	return (int)syscall(SYS_perf_event_open, &attr, task, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static void descriptor_close(void *fd)
{
	close(*(int *)fd);
}

GArray *descriptors_new(void)
{
	GArray *fds = array_new(int);

	g_array_set_clear_func(fds, descriptor_close);
	return fds;
}

static bool perf_failed(const char *doing, GError **error)
{
	return fail(error,
		    "cannot %s with perf_event_open: %s\n"
		    "  it keeps probes on a program to the tasks in scope; --all does without it",
		    doing, g_strerror(errno));
}

static size_t ring_mapped_size(const struct ring *ring)
{
	return getpagesize() + MAX(ring->rings->options.size, (size_t)getpagesize());
}

static void ring_drain(struct ring *ring)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&ring->lock);
	const struct ring_options *options = &ring->rings->options;
	const guint8 *data = (const guint8 *)ring->page + ring->page->data_offset;
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	uint64_t start = ring->page->data_tail;

	for (uint64_t tail = start; tail != head;) {
		size_t at = tail & (ring->page->data_size - 1), room = ring->page->data_size - at;
		const struct perf_event_header *record = (const void *)(data + at);

		if (record->size > room) {
			g_byte_array_set_size(ring->wrapped, 0);
			g_byte_array_append(ring->wrapped, data + at, room);
			g_byte_array_append(ring->wrapped, data, record->size - room);
			record = (const void *)ring->wrapped->data;
		}
		options->take(options->context, ring->number, record);
		tail += record->size;
	}
	__atomic_store_n(&ring->page->data_tail, head, __ATOMIC_SEQ_CST);
	/* PERF_RECORD_LOST would not do: it is written only when another record follows. */
	head = __atomic_load_n(&ring->page->data_head, __ATOMIC_SEQ_CST);
	if (head - start + FULL_MARGIN > ring->page->data_size)
		__atomic_store_n(&ring->rings->overflowed, true, __ATOMIC_RELEASE);
}

static void thread_bind(pthread_t thread, int cpu)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	pthread_setaffinity_np(thread, sizeof(one), &one);
}

/*
 * A real-time task can keep a thread that is bound to its CPU from ever running. So a reader is
 * bound only while it waits, when it holds no lock, and any other thread can drain its ring.
 */
static void *ring_serve(void *data)
{
	struct ring *ring = data;
	const struct rings *rings = ring->rings;
	struct pollfd fds[] = { { ring->fd, POLLIN, 0 }, { rings->stop, POLLIN, 0 } };
	bool bind = rings->options.preempt_writer && CPU_ISSET(ring->cpu, &rings->allowed);

	/* If this is denied, the reader is only later, which rings_overflowed() shows. */
	setpriority(PRIO_PROCESS, gettid(), READER_NICE);
	for (;;) {
		if (bind)
			thread_bind(pthread_self(), ring->cpu);
		poll(fds, G_N_ELEMENTS(fds), -1);
		if (bind)
			sched_setaffinity(0, sizeof(rings->allowed), &rings->allowed);
		if (fds[1].revents)
			return NULL;
		ring_drain(ring);
	}
}

static bool ring_start(struct ring *ring, GError **error)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errno = pthread_create(&thread, NULL, ring_serve, ring);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (errno)
		return fail(error, "cannot start a thread: %s", g_strerror(errno));
	ring->thread = thread;
	ring->started = true;
	return true;
}

/* A reader that is slow to end is brought to our own CPU, where ordinary tasks evidently run. */
static void ring_join(struct ring *ring)
{
	for (;;) {
		gint64 until = g_get_monotonic_time() + JOIN_RETRY;
		struct timespec limit = { .tv_sec = until / G_USEC_PER_SEC,
					  .tv_nsec = until % G_USEC_PER_SEC * 1000 };

		if (pthread_clockjoin_np(ring->thread, NULL, CLOCK_MONOTONIC, &limit) != ETIMEDOUT)
			return;
		thread_bind(ring->thread, sched_getcpu());
	}
}

static void ring_free(void *data)
{
	struct ring *ring = data;

	if (ring->started)
		ring_join(ring);
	if (ring->page != MAP_FAILED)
		munmap(ring->page, ring_mapped_size(ring));
	close(ring->fd);
	g_mutex_clear(&ring->lock);
	g_byte_array_unref(ring->wrapped);
	g_free(ring);
}

/*
 * The ring belongs to a dummy event of our own, which outlives the traced tasks. It is an event of
 * this thread, because the kernel refuses a CPU-wide event for a CPU that is offline.
 */
static bool rings_add(struct rings *rings, int cpu, GError **error)
{
	struct perf_event_attr idle = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.disabled = true,
					.watermark = true,
					.wakeup_watermark = rings->options.wake_at };
	int fd = perf_open(idle, 0, cpu);

	if (fd < 0)
		return perf_failed("watch a CPU", error);

	struct ring *ring = g_new(struct ring, 1);

	*ring = (struct ring){ .rings = rings,
			       .number = rings->all->len,
			       .cpu = cpu,
			       .fd = fd,
			       .wrapped = g_byte_array_new() };
	g_mutex_init(&ring->lock);
	g_ptr_array_add(rings->all, ring);
	ring->page = mmap(NULL, ring_mapped_size(ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return ring->page == MAP_FAILED ? perf_failed("map a ring", error)
					: ring_start(ring, error);
}

/* The CPUs that are plugged in, as int. Far more may be possible, and rings for all would be large.
 */
static GArray *cpus_present(void)
{
	GArray *cpus = array_new(int);
	g_autofree char *list = NULL;

	if (!g_file_get_contents("/sys/devices/system/cpu/present", &list, NULL, NULL))
		list = g_strdup_printf("0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);
	/* The list reads like "0-3,8". */
	for (char *rest = list; g_ascii_isdigit(*rest); rest += *rest == ',') {
		int cpu = (int)g_ascii_strtoll(rest, &rest, 10);
		int last = *rest == '-' ? (int)g_ascii_strtoll(rest + 1, &rest, 10) : cpu;

		for (; cpu <= last; cpu++)
			g_array_append_val(cpus, cpu);
	}
	return cpus;
}

struct rings *rings_new(const struct ring_options *options, GError **error)
{
	struct rings *rings = g_new(struct rings, 1);
	g_autoptr(GArray) cpus = cpus_present();
	struct rlimit files;

	/* Each event takes a descriptor for each thread and CPU. The command has forked already. */
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	*rings = (struct rings){ .options = *options,
				 .all = g_ptr_array_new_with_free_func(ring_free),
				 .stop = eventfd(0, EFD_CLOEXEC) };
	sched_getaffinity(0, sizeof(rings->allowed), &rings->allowed);
	array_each (int, cpu, cpus)
		if (!rings_add(rings, *cpu, error)) {
			rings_free(rings);
			return NULL;
		}
	return rings;
}

void rings_free(struct rings *rings)
{
	if (!rings)
		return;
	eventfd_write(rings->stop, 1);
	g_ptr_array_unref(rings->all);
	close(rings->stop);
	g_free(rings);
}

unsigned int rings_count(const struct rings *rings)
{
	return rings->all->len;
}

bool rings_attach(struct rings *rings, struct perf_event_attr attr, pid_t task, const char *filter,
		  GArray *fds, GError **error)
{
	attr.disabled = true;
	for (unsigned int i = 0; i < rings->all->len; i++) {
		const struct ring *ring = rings->all->pdata[i];
		int fd = perf_open(attr, task, ring->cpu);

		if (fd < 0 && errno == ENODEV && task < 0)
			continue; /* a CPU-wide event, and the CPU is offline */
		if (fd < 0)
			return errno == ESRCH || perf_failed("arm the probes", error);
		g_array_append_val(fds, fd);
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0)
			return perf_failed("share a ring", error);
		if (filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) != 0)
			return fail(error, "the kernel refuses the filter '%s'", filter);
		if (!attr.enable_on_exec && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0)
			return perf_failed("enable the probes", error);
	}
	return true;
}

void rings_drain(struct rings *rings)
{
	for (unsigned int i = 0; i < rings->all->len; i++)
		ring_drain(rings->all->pdata[i]);
}

bool rings_overflowed(const struct rings *rings)
{
	return __atomic_load_n(&rings->overflowed, __ATOMIC_ACQUIRE);
}

static gboolean ring_is_of_cpu(const void *ring, const void *cpu)
{
	return ((const struct ring *)ring)->cpu == *(const int *)cpu;
}

bool rings_miss_a_cpu(const struct rings *rings)
{
	g_autoptr(GArray) cpus = cpus_present();

	array_each (int, cpu, cpus)
		if (!g_ptr_array_find_with_equal_func(rings->all, cpu, ring_is_of_cpu, NULL))
			return true;
	return false;
}
