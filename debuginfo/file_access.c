#include "debuginfo/file_access.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "lib/util/array.h"
#include "lib/util/descriptor.h"
#include "lib/util/inode.h"
#include "lib/util/path.h"

/* The kernel's MAXSYMLINKS. */
#define MAX_LINKS 40
/* The kernel's overflow group, for a user who is not in the user database. */
#define NO_GROUP 65534

struct file_access {
	char *root;
	GArray *users; /* uid_t */
};

struct credentials {
	uid_t user;
	gid_t group;
	int group_count;
	gid_t groups[];
};

/* One resolution of a path, by one user. */
struct path_lookup {
	int root, start;
	const char *path;
	GArray *link_owners; /* uid_t; the lookup adds to it */
	/* Set if we cannot take on the user's rights, so that mode bits must decide. */
	const struct credentials *emulated;
	int fd, error;
};

struct file_access *file_access_new(const char *root)
{
	struct file_access *access = g_new(struct file_access, 1);

	*access = (struct file_access){ .root = g_strdup(root), .users = array_new(uid_t) };
	return access;
}

void file_access_free(struct file_access *access)
{
	if (!access)
		return;
	g_array_unref(access->users);
	g_free(access->root);
	g_free(access);
}

const char *file_access_root(const struct file_access *access)
{
	return access->root;
}

static void users_add(GArray *users, uid_t user)
{
	array_each (uid_t, known, users)
		if (*known == user)
			return;
	if (user && user != geteuid())
		g_array_append_val(users, user);
}

void file_access_add_user(struct file_access *access, uid_t user)
{
	users_add(access->users, user);
}

static struct credentials *credentials_new(uid_t user, gid_t group, int group_count)
{
	struct credentials *credentials =
		g_malloc0(sizeof(*credentials) + group_count * sizeof(gid_t));

	credentials->user = user;
	credentials->group = group;
	credentials->group_count = group_count;
	return credentials;
}

static struct credentials *credentials_look_up(uid_t user)
{
	const struct passwd *entry = getpwuid(user);
	gid_t none;
	int count = 0;

	if (!entry)
		return credentials_new(user, NO_GROUP, 0);

	g_autofree char *name = g_strdup(entry->pw_name);
	gid_t group = entry->pw_gid;

	getgrouplist(name, group, &none, &count);

	struct credentials *credentials = credentials_new(user, group, count);

	if (getgrouplist(name, group, credentials->groups, &credentials->group_count) < 0)
		credentials->group_count = 0;
	return credentials;
}

/* The user database may be on the network, and a plan reads files by the hundred. */
static const struct credentials *credentials_of(uid_t user)
{
	static GHashTable *known;

	if (!known)
		known = g_hash_table_new(NULL, NULL);
	if (!g_hash_table_contains(known, GUINT_TO_POINTER(user)))
		g_hash_table_insert(known, GUINT_TO_POINTER(user), credentials_look_up(user));
	return g_hash_table_lookup(known, GUINT_TO_POINTER(user));
}

/* For this thread alone: libc's setgroups() would change them all. */
static bool credentials_take(const struct credentials *credentials)
{
	bool grouped = syscall(SYS_setgroups, credentials->group_count, credentials->groups) == 0;

	setfsgid(credentials->group);
	setfsuid(credentials->user);
	return grouped && (gid_t)setfsgid(-1) == credentials->group &&
	       (uid_t)setfsuid(-1) == credentials->user;
}

/* Without CAP_SETUID and CAP_SETGID this calls nothing, and is false. */
static bool call_as(const struct credentials *other, void (*function)(void *), void *context)
{
	g_autofree struct credentials *own =
		credentials_new(geteuid(), getegid(), getgroups(0, NULL));
	int dumpable = prctl(PR_GET_DUMPABLE), death_signal = 0;

	prctl(PR_GET_PDEATHSIG, &death_signal);
	own->group_count = getgroups(own->group_count, own->groups);

	bool taken = credentials_take(other);

	if (taken)
		function(context);
	credentials_take(own);
	/* The kernel resets these two whenever credentials change. */
	prctl(PR_SET_DUMPABLE, dumpable);
	prctl(PR_SET_PDEATHSIG, death_signal);
	return taken;
}

void file_access_call(const struct file_access *access, void (*function)(void *), void *context)
{
	if (!access->users->len ||
	    !call_as(credentials_of(g_array_index(access->users, uid_t, 0)), function, context))
		function(context);
}

/* `right` is S_IROTH or S_IXOTH. Sets errno if it is false. */
static bool lookup_may(const struct path_lookup *lookup, const struct stat *status, mode_t right)
{
	const struct credentials *who = lookup->emulated;

	if (!who)
		return true;

	bool in_group = status->st_gid == who->group;

	for (int i = 0; i < who->group_count; i++)
		in_group |= status->st_gid == who->groups[i];
	errno = EACCES;
	return status->st_mode & right << (status->st_uid == who->user ? 6 : in_group ? 3 : 0);
}

static bool directory_move(int *directory, int from, const char *name)
{
	int next = openat(from, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (next < 0)
		return false;
	if (*directory >= 0)
		close(*directory);
	*directory = next;
	return true;
}

/* Goes to the last directory of the path in one step, if no link is on the way. */
static void directory_move_without_links(int *directory, GString *rest)
{
	const char *start = rest->str + strspn(rest->str, "/"), *slash = strrchr(start, '/');
	g_autofree char *path = slash ? g_strndup(start, slash - start) : NULL;
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH };
	int next = path ? (int)syscall(SYS_openat2, *directory, path, &how, sizeof(how)) : -1;

	if (next < 0)
		return;
	close(*directory);
	*directory = next;
	g_string_erase(rest, 0, slash - rest->str);
}

/* Merely opening a device can have effects, and opening a FIFO waits. */
static int lookup_open_last(const struct path_lookup *lookup, int directory, const char *name,
			    const struct stat *status)
{
	if (!S_ISREG(status->st_mode)) {
		errno = EINVAL;
		return -1;
	}
	return lookup_may(lookup, status, S_IROTH)
		       ? openat(directory, name,
				O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
		       : -1;
}

/* Puts the link's target in front of what is left of the path. */
static bool lookup_follow(struct path_lookup *lookup, int link, int *directory, GString *rest)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(link, "", target, sizeof(target));

	if (length <= 0)
		return false;
	g_string_prepend_len(rest, target, length);
	return *target != '/' || directory_move(directory, lookup->root, ".");
}

/* The kernel would follow links without saying whose they are, and out of a container. */
static int lookup_walk(struct path_lookup *lookup, int *directory)
{
	g_autoptr(GString) rest = g_string_new(lookup->path);
	struct stat root, status;

	if (fstat(lookup->root, &root) != 0 || !directory_move(directory, lookup->start, "."))
		return -1;
	if (!lookup->emulated)
		directory_move_without_links(directory, rest);
	for (int links = 0; links <= MAX_LINKS;) {
		size_t start = strspn(rest->str, "/"), length = strcspn(rest->str + start, "/");
		g_autofree char *name = g_strndup(rest->str + start, length);

		g_string_erase(rest, 0, (gssize)(start + length));
		if (fstat(*directory, &status) != 0 || !lookup_may(lookup, &status, S_IXOTH))
			return -1;
		if ((g_str_equal(name, "..") && inode_is_same(&status, &root)) ||
		    (rest->len && directory_move(directory, *directory, name)))
			continue;

		g_auto(Descriptor) entry =
			openat(*directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

		if (entry < 0 || fstat(entry, &status) != 0)
			return -1;
		if (!S_ISLNK(status.st_mode)) {
			errno = ENOTDIR;
			return rest->len ? -1 : lookup_open_last(lookup, *directory, name, &status);
		}
		links++;
		users_add(lookup->link_owners, status.st_uid);
		if (!lookup_follow(lookup, entry, directory, rest))
			return -1;
		if (!lookup->emulated)
			directory_move_without_links(directory, rest);
	}
	errno = ELOOP;
	return -1;
}

static void lookup_run(void *context)
{
	struct path_lookup *lookup = context;
	g_auto(Descriptor) directory = -1;

	lookup->fd = lookup_walk(lookup, &directory);
	lookup->error = errno;
}

/* Whether the same lookup leads `user` to the file that it led us to. */
static bool lookup_serves(struct path_lookup lookup, uid_t user)
{
	struct stat ours, theirs;

	if (fstat(lookup.fd, &ours) != 0)
		return false;
	if (!call_as(credentials_of(user), lookup_run, &lookup)) {
		lookup.emulated = credentials_of(user);
		lookup_run(&lookup);
	}

	g_auto(Descriptor) fd = lookup.fd;

	return fd >= 0 && fstat(fd, &theirs) == 0 && inode_is_same(&ours, &theirs);
}

static char *refusal_describe(uid_t user, bool owns_program)
{
	const struct passwd *entry = getpwuid(user);
	g_autofree char *number = g_strdup_printf("%u", user);

	return g_strdup_printf("user %s, who owns %s, is not allowed to read it",
			       entry ? entry->pw_name : number,
			       owns_program ? "the program or its debuginfo" : "a link to it");
}

static int directory_open(const char *path)
{
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int file_access_open(const struct file_access *access, const char *base, const char *path,
		     char **refusal)
{
	bool contained = path_below(base ?: path, access->root) || !g_strcmp0(base, access->root);
	g_auto(Descriptor) root = directory_open(contained && *access->root ? access->root : "/");
	g_auto(Descriptor) start = base || *path != '/' ? directory_open(base ?: ".") : -1;
	g_autoptr(GArray) users = g_array_copy(access->users);
	struct path_lookup lookup = {
		.root = root,
		.start = base || *path != '/' ? start : root,
		.path = contained && !base ? path + strlen(access->root) : path,
		.link_owners = users,
	};

	lookup_run(&lookup);
	for (guint i = 0; lookup.fd >= 0 && i < users->len; i++) {
		uid_t user = g_array_index(users, uid_t, i);

		if (lookup_serves(lookup, user))
			continue;
		close(lookup.fd);
		*refusal = refusal_describe(user, i < access->users->len);
		errno = EACCES;
		return -1;
	}
	errno = lookup.error;
	return lookup.fd;
}
