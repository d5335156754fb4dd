#include "record/count/perf_rings.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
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
	int stop;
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

	for (uint64_t tail = ring->page->data_tail; tail != head;) {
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
	__atomic_store_n(&ring->page->data_tail, head, __ATOMIC_RELEASE);
}

static void *ring_serve(void *data)
{
	struct ring *ring = data;
	struct pollfd fds[] = { { ring->fd, POLLIN, 0 }, { ring->rings->stop, POLLIN, 0 } };

	while (!fds[1].revents) {
		poll(fds, G_N_ELEMENTS(fds), -1);
		ring_drain(ring);
	}
	return NULL;
}

/* A cgroup may deny the CPU or the priority. Then the thread is only later, which is noticed. */
static bool ring_start(struct ring *ring, GError **error)
{
	cpu_set_t here;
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
	CPU_ZERO(&here);
	CPU_SET(ring->cpu, &here);
	pthread_setaffinity_np(thread, sizeof(here), &here);
	pthread_setschedparam(thread, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 });
	return true;
}

static void ring_free(void *data)
{
	struct ring *ring = data;

	if (ring->started)
		pthread_join(ring->thread, NULL);
	if (ring->page != MAP_FAILED)
		munmap(ring->page, ring_mapped_size(ring));
	close(ring->fd);
	g_mutex_clear(&ring->lock);
	g_byte_array_unref(ring->wrapped);
	g_free(ring);
}

/* The ring belongs to an idle event of the CPU, which outlives every task. */
static bool rings_add(struct rings *rings, int cpu, GError **error)
{
	struct perf_event_attr idle = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.disabled = true,
					.watermark = true,
					.wakeup_watermark = rings->options.wake_at };
	int fd = perf_open(idle, -1, cpu);

	if (fd < 0)
		return errno == ENODEV /* it is offline */ || perf_failed("watch a CPU", error);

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

struct rings *rings_new(const struct ring_options *options, GError **error)
{
	struct rings *rings = g_new(struct rings, 1);
	struct rlimit files;

	/* Each event takes a descriptor for each thread and CPU. The command has forked already. */
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	*rings = (struct rings){ .options = *options,
				 .all = g_ptr_array_new_with_free_func(ring_free),
				 .stop = eventfd(0, EFD_CLOEXEC) };
	for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++)
		if (!rings_add(rings, cpu, error)) {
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
