#include "preprocess/values/dentry_path.h"

/* Most of a path is in its last file system, and the top mounts have no names. */
static const uint32_t names_in_chain[PATH_MOUNTS] = { PATH_NAMES, 3, 2, 1, 0, 0 };

static bool lvalue_is_of(const struct lvalue *lvalue, const char *name)
{
	struct type type =
		lvalue->type.class == CLASS_POINTER ? type_inside(&lvalue->type) : lvalue->type;

	return type.class == CLASS_RECORD && !g_strcmp0(dwarf_diename(&type.die), name);
}

bool lvalue_has_path(const struct lvalue *lvalue)
{
	return lvalue_is_of(lvalue, "file") || lvalue_is_of(lvalue, "path") ||
	       lvalue_is_of(lvalue, "dentry");
}

static struct lvalue path_member(const struct lvalue *lvalue, const char *name,
				 const struct surroundings *around)
{
	struct lvalue path =
		lvalue_is_of(lvalue, "file") ? lvalue_follow(lvalue, "f_path", around) : *lvalue;

	return lvalue_follow(&path, name, around);
}

static struct lvalue dentry_of(const struct lvalue *lvalue, const struct surroundings *around)
{
	return lvalue_is_of(lvalue, "dentry") ? *lvalue : path_member(lvalue, "dentry", around);
}

static const struct term *address_of(const struct lvalue *lvalue, const struct surroundings *around)
{
	if (lvalue->type.class != CLASS_RECORD)
		return lvalue_read(lvalue, 64, around);

	const struct term *load = lvalue_memory(lvalue);

	return load->left ?: load;
}

const struct term *kernel_path_dentry(const struct lvalue *lvalue,
				      const struct surroundings *around)
{
	struct lvalue dentry = dentry_of(lvalue, around);

	return address_of(&dentry, around);
}

static uint32_t pointer_add(struct fields *fields, const struct lvalue *pointer,
			    const struct surroundings *around)
{
	return fields_add_trusted(fields, address_of(pointer, around), "x64");
}

/* Its first dentry has a field already. */
static void chain_add_names(struct fields *fields, struct path_chain *chain, struct lvalue dentry,
			    uint32_t most, const struct surroundings *around)
{
	for (chain->count = 0; chain->count < most; chain->count++) {
		struct lvalue quick = lvalue_follow(&dentry, "d_name", around);
		struct lvalue name = lvalue_follow(&quick, "name", around);
		struct lvalue text = lvalue_pointee(&name, 0, around);

		dentry = lvalue_follow(&dentry, "d_parent", around);
		chain->names[chain->count] =
			fields_add_trusted(fields, lvalue_memory(&text), "string");
		if (chain->names[chain->count] == MAP_NONE)
			return;
		chain->dentries[chain->count + 1] = pointer_add(fields, &dentry, around);
		if (chain->dentries[chain->count + 1] == MAP_NONE)
			return;
	}
}

/* container_of(): the struct mount that a struct vfsmount is part of. */
static bool mount_of(const struct lvalue *vfsmount, const struct surroundings *around,
		     struct lvalue *mount)
{
	*mount = (struct lvalue){ .storage = storage_in_memory(address_of(vfsmount, around), 0) };
	if (!surroundings_find_type(around, "struct mount", TYPE_FIRST, &mount->type))
		return false;

	uint64_t offset = lvalue_follow(mount, "mnt", around).offset / 8;

	mount->storage = storage_in_memory(term_add(address_of(vfsmount, around), -offset), 0);
	return true;
}

static uint32_t root_add(struct fields *fields, const struct lvalue *mount,
			 const struct surroundings *around)
{
	struct lvalue inner = lvalue_follow(mount, "mnt", around);
	struct lvalue root = lvalue_follow(&inner, "mnt_root", around);

	return pointer_add(fields, &root, around);
}

static void path_add_mounts(struct fields *fields, struct path_fields *path, struct lvalue mount,
			    const struct surroundings *around)
{
	for (;; path->count++) {
		struct lvalue point = lvalue_follow(&mount, "mnt_mountpoint", around);

		mount = lvalue_follow(&mount, "mnt_parent", around);
		path->last_mount = pointer_add(fields, &mount, around);
		if (path->count == PATH_MOUNTS || path->last_mount == MAP_NONE)
			return;

		struct path_chain *chain = &path->chains[path->count];

		chain->mount = path->last_mount;
		chain->root = root_add(fields, &mount, around);
		chain->dentries[0] = pointer_add(fields, &point, around);
		if (chain->root == MAP_NONE || chain->dentries[0] == MAP_NONE)
			return;
		chain_add_names(fields, chain, point, names_in_chain[path->count], around);
	}
}

/* Only the first pointer is vouched for. The rest are sound if that is, and there are many. */
bool kernel_path_add(struct fields *fields, const struct lvalue *lvalue,
		     const struct surroundings *around, struct path_fields *path)
{
	struct path_chain *first = path->chains;
	struct lvalue vfsmount, mount;

	*path = (struct path_fields){ .count = 1, .last_mount = MAP_NONE };
	first->mount = first->root = MAP_NONE;
	first->dentries[0] =
		fields_add_number(fields, NULL, kernel_path_dentry(lvalue, around), 64, 'x');
	if (first->dentries[0] == MAP_NONE)
		return false;
	chain_add_names(fields, first, dentry_of(lvalue, around), PATH_NAMES, around);
	if (lvalue_is_of(lvalue, "dentry") || !first->count)
		return first->count;
	vfsmount = path_member(lvalue, "mnt", around);
	if (!mount_of(&vfsmount, around, &mount) ||
	    (first->root = root_add(fields, &mount, around)) == MAP_NONE)
		return false;
	path_add_mounts(fields, path, mount, around);
	return true;
}
