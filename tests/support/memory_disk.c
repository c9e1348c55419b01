#include "memory_disk.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#include "kbn/base/buffer.h"
#include "kbn/base/random.h"
#include "kbn/base/text.h"

enum { BLOCK = 512 };
enum { ALLOCATED = 1, DIRTY = 2 };

/* A file's bytes beyond those of its buffer are zeros. */
typedef struct {
    kbn_buffer bytes;
    uint64_t size;
} content;

typedef struct {
    content now, on_disk;
    kbn_buffer flags; /* one for each block */
    size_t blocks;    /* so many are allocated */
    size_t dirty_start, dirty_end;
    size_t names, names_on_disk, handles;
} file;

typedef struct {
    char *name;
    file *now, *on_disk; /* Either may be NULL. */
} entry;

typedef struct {
    char *path; /* It is NULL once the folder is deleted. */
    KBN_ARRAY(entry) entries;
    uint64_t stamp;
    bool is_locked;
} folder;

typedef struct {
    file *file; /* Both are NULL in a free slot. */
    folder *folder;
    bool has_lock, is_dead;
} handle;

typedef struct {
    kbn_disk functions;
    kbn_random random;
    KBN_ARRAY(folder *) folders;
    KBN_ARRAY(file *) files;
    KBN_ARRAY(handle) handles;
    uint64_t capacity, used, stamps;
    bool fails_next_sync;
    unsigned changes_until_kill;
    memory_disk_counts counts;
} memory;

#define SELF memory *self = (memory *)disk

static bool fail(int error) {
    errno = error;
    return false;
}

/* ---- Files ---- */

static size_t blocks_for(uint64_t size) {
    return (size + BLOCK - 1) / BLOCK;
}

static void extend(kbn_buffer *buffer, size_t size) {
    if (size <= buffer->size)
        return;
    size_t more = size - buffer->size;
    memset(kbn_buffer_reserve(buffer, more), 0, more);
    kbn_buffer_commit(buffer, more);
}

static void copy_out(const content *from, uint64_t offset, char *bytes, size_t size) {
    size_t held = offset < from->bytes.size ? KBN_MIN(size, from->bytes.size - offset) : 0;
    if (held)
        memcpy(bytes, from->bytes.data + offset, held);
    memset(bytes + held, 0, size - held);
}

static void resize(content *what, uint64_t size) {
    what->size = size;
    if (what->bytes.size > size)
        kbn_buffer_truncate(&what->bytes, size);
}

static void assign(content *to, const content *from) {
    kbn_buffer_truncate(&to->bytes, 0);
    kbn_buffer_add(&to->bytes, kbn_buffer_text(&from->bytes), from->bytes.size);
    to->size = from->size;
}

static file *new_file(memory *self) {
    file *made = kbn_alloc(1, sizeof *made);
    KBN_APPEND(self->files, made);
    return made;
}

static void free_file(file *each) {
    kbn_buffer_free(&each->now.bytes);
    kbn_buffer_free(&each->on_disk.bytes);
    kbn_buffer_free(&each->flags);
    free(each);
}

static void set_allocated(memory *self, file *each, size_t block, bool allocated) {
    char *flags = &each->flags.data[block];
    if (!(*flags & ALLOCATED) == !allocated)
        return;
    *flags ^= ALLOCATED;
    each->blocks = allocated ? each->blocks + 1 : each->blocks - 1;
    self->used = allocated ? self->used + BLOCK : self->used - BLOCK;
}

static void set_dirty(file *each, size_t block) {
    each->flags.data[block] |= DIRTY;
    each->dirty_start = each->dirty_end ? KBN_MIN(each->dirty_start, block) : block;
    each->dirty_end = KBN_MAX(each->dirty_end, block + 1);
}

/* Returns the offset up to which there was room. */
static uint64_t take_space(memory *self, file *each, uint64_t start, uint64_t end) {
    extend(&each->flags, blocks_for(end));
    for (size_t block = start / BLOCK; block < blocks_for(end); block++) {
        if (!(each->flags.data[block] & ALLOCATED) && self->capacity && self->used + BLOCK > self->capacity)
            return KBN_MAX(start, (uint64_t)block * BLOCK);
        set_allocated(self, each, block, true);
    }
    return end;
}

/* Each dirty block reaches the disk with that chance. All count as clean afterwards. */
static void write_back(memory *self, file *each, double chance) {
    for (size_t block = each->dirty_start; block < each->dirty_end; block++) {
        bool is_dirty = each->flags.data[block] & DIRTY;
        each->flags.data[block] &= ~DIRTY;
        size_t start = block * BLOCK;
        size_t end = KBN_MIN(start + BLOCK, KBN_MAX(each->now.bytes.size, each->on_disk.bytes.size));
        if (!is_dirty || start >= end || (chance < 1 && !kbn_random_chance(&self->random, chance)))
            continue;
        extend(&each->on_disk.bytes, end);
        copy_out(&each->now, start, each->on_disk.bytes.data + start, end - start);
    }
    each->dirty_start = each->dirty_end = 0;
}

/* A file without a name or a handle takes no space, but a power cut may bring it back. */
static void let_go(memory *self, file *each) {
    if (each->names || each->handles)
        return;
    self->used -= each->blocks * BLOCK;
    each->blocks = 0;
    for (size_t i = 0; !each->names_on_disk && i < self->files.count; i++) {
        if (self->files.items[i] == each) {
            KBN_REMOVE(self->files, i);
            free_file(each);
            return;
        }
    }
}

/* ---- Folders ---- */

static entry *find_entry(const folder *in, const char *name) {
    KBN_EACH (each, in->entries)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

static file *find_file(const folder *in, const char *name) {
    const entry *found = find_entry(in, name);
    return found ? found->now : NULL;
}

static void set_name(memory *self, folder *in, const char *name, file *target) {
    entry *each = find_entry(in, name);
    if (!each) {
        KBN_APPEND(in->entries, (entry){.name = kbn_strdup(name)});
        each = &in->entries.items[in->entries.count - 1];
    }
    file *former = each->now;
    each->now = target;
    in->stamp = ++self->stamps;
    if (target)
        target->names++;
    if (former) {
        former->names--;
        let_go(self, former);
    }
}

static void sync_folder(memory *self, folder *in) {
    size_t kept = 0;
    KBN_EACH (each, in->entries) {
        file *former = each->on_disk;
        each->on_disk = each->now;
        if (each->now)
            each->now->names_on_disk++;
        if (former) {
            former->names_on_disk--;
            let_go(self, former);
        }
        if (each->now)
            in->entries.items[kept++] = *each;
        else
            free(each->name);
    }
    in->entries.count = kept;
}

static folder *find_folder(memory *self, const char *path, bool make) {
    KBN_EACH (each, self->folders)
        if (kbn_text_equal((*each)->path, path))
            return *each;
    if (!make)
        return NULL;
    folder *made = kbn_alloc(1, sizeof *made);
    *made = (folder){.path = kbn_strdup(path), .stamp = ++self->stamps};
    KBN_APPEND(self->folders, made);
    return made;
}

static void delete_folder(memory *self, folder *in) {
    KBN_EACH (each, in->entries)
        set_name(self, in, each->name, NULL);
    sync_folder(self, in);
    kbn_string_set(&in->path, NULL);
}

/* ---- Handles ---- */

static int new_handle(memory *self, handle made) {
    if (made.file)
        made.file->handles++;
    self->counts.open_handles++;
    KBN_EACH (slot, self->handles) {
        if (!slot->file && !slot->folder) {
            *slot = made;
            return (int)(slot - self->handles.items);
        }
    }
    KBN_APPEND(self->handles, made);
    return (int)self->handles.count - 1;
}

static handle get(const memory *self, int number) {
    assert(number >= 0 && (size_t)number < self->handles.count);
    handle found = self->handles.items[number];
    assert(found.file || found.folder);
    return found;
}

static file *file_of(const memory *self, int number) {
    file *found = get(self, number).file;
    assert(found);
    return found;
}

static bool may_change(memory *self, int number) {
    if (self->changes_until_kill && !--self->changes_until_kill)
        memory_disk_kill(&self->functions);
    return !get(self, number).is_dead || fail(EIO);
}

/* ---- The disk's functions ---- */

static int lock_folder(kbn_disk *disk, const char *path, kbn_error *err) {
    SELF;
    folder *found = find_folder(self, path, true);
    if (found->is_locked) {
        kbn_error_set(err, KBN_FAULT_UNAVAILABLE, "another process is using %s", path);
        errno = EWOULDBLOCK;
        return -1;
    }
    found->is_locked = true;
    return new_handle(self, (handle){.folder = found, .has_lock = true});
}

static bool remove_folder(kbn_disk *disk, const char *path) {
    SELF;
    folder *found = find_folder(self, path, false);
    if (!found)
        return fail(ENOENT);
    KBN_EACH (each, found->entries)
        if (each->now)
            return fail(ENOTEMPTY);
    delete_folder(self, found);
    return true;
}

static int open_name(kbn_disk *disk, int parent, const char *name, kbn_disk_mode mode) {
    SELF;
    folder *in = get(self, parent).folder;
    handle made = {0};
    if (mode == KBN_DISK_MAKE_FILE ? !may_change(self, parent) : get(self, parent).is_dead) {
        errno = EIO;
        return -1;
    }
    if (strcmp(name, ".") == 0) {
        made.folder = in;
    } else if (in->path && (mode == KBN_DISK_FOLDER || mode == KBN_DISK_MAKE_FOLDER)) {
        KBN_AUTO_FREE char *path = kbn_format("%s/%s", in->path, name);
        made.folder = find_folder(self, path, mode == KBN_DISK_MAKE_FOLDER);
    } else if (in->path) {
        if (mode == KBN_DISK_MAKE_FILE && !find_file(in, name))
            set_name(self, in, name, new_file(self));
        made.file = find_file(in, name);
    }
    errno = ENOENT;
    return made.file || made.folder ? new_handle(self, made) : -1;
}

static int duplicate(kbn_disk *disk, int number) {
    SELF;
    return new_handle(self, get(self, number));
}

static void close_handle(kbn_disk *disk, int number) {
    SELF;
    handle closed = get(self, number);
    self->handles.items[number] = (handle){0};
    self->counts.open_handles--;
    if (closed.has_lock)
        closed.folder->is_locked = false;
    if (closed.file) {
        closed.file->handles--;
        let_go(self, closed.file);
    }
}

static bool list(kbn_disk *disk, int number, kbn_strings *names) {
    SELF;
    if (get(self, number).is_dead)
        return fail(EIO);
    KBN_EACH (each, get(self, number).folder->entries)
        if (each->now)
            kbn_strings_add(names, each->name);
    return true;
}

static bool rename_file(kbn_disk *disk, int from, const char *name, int to, const char *new_name) {
    SELF;
    if (!may_change(self, from))
        return false;
    file *moved = find_file(get(self, from).folder, name);
    if (!moved)
        return fail(ENOENT);
    set_name(self, get(self, to).folder, new_name, moved);
    set_name(self, get(self, from).folder, name, NULL);
    return true;
}

static bool remove_file(kbn_disk *disk, int number, const char *name) {
    SELF;
    if (!may_change(self, number))
        return false;
    if (!find_file(get(self, number).folder, name))
        return fail(ENOENT);
    set_name(self, get(self, number).folder, name, NULL);
    return true;
}

static bool is_gone(kbn_disk *disk, int number, int parent, const char *name) {
    SELF;
    handle held = get(self, number);
    if (held.is_dead)
        return false;
    return parent < 0 ? !held.folder->path : find_file(get(self, parent).folder, name) != held.file;
}

static uint64_t change_stamp(kbn_disk *disk, int number) {
    SELF;
    return get(self, number).folder->stamp;
}

static int64_t size_of(kbn_disk *disk, int number) {
    SELF;
    return (int64_t)file_of(self, number)->now.size;
}

static int64_t read_at(kbn_disk *disk, int number, uint64_t offset, void *bytes, size_t size) {
    SELF;
    const content *from = &file_of(self, number)->now;
    size = offset < from->size ? KBN_MIN(size, from->size - offset) : 0;
    copy_out(from, offset, bytes, size);
    self->counts.read_bytes += size;
    return (int64_t)size;
}

static bool write_at(kbn_disk *disk, int number, uint64_t offset, const void *bytes, size_t size) {
    SELF;
    if (!may_change(self, number))
        return false;
    file *each = file_of(self, number);
    uint64_t end = size ? take_space(self, each, offset, offset + size) : offset;
    if (end > offset) {
        extend(&each->now.bytes, end);
        memcpy(each->now.bytes.data + offset, bytes, end - offset);
        each->now.size = KBN_MAX(each->now.size, end);
        for (size_t block = offset / BLOCK; block < blocks_for(end); block++)
            set_dirty(each, block);
    }
    return end == offset + size || fail(ENOSPC);
}

static void drop_blocks(memory *self, file *each, size_t start, size_t end) {
    for (size_t block = start; block < KBN_MIN(end, each->flags.size); block++) {
        set_allocated(self, each, block, false);
        set_dirty(each, block);
    }
}

static bool truncate_file(kbn_disk *disk, int number, uint64_t size) {
    SELF;
    if (!may_change(self, number))
        return false;
    file *each = file_of(self, number);
    if (size < each->now.size && size / BLOCK < each->flags.size)
        set_dirty(each, size / BLOCK);
    drop_blocks(self, each, blocks_for(size), SIZE_MAX);
    resize(&each->now, size);
    return true;
}

static bool allocate(kbn_disk *disk, int number, uint64_t size) {
    SELF;
    if (!may_change(self, number))
        return false;
    file *each = file_of(self, number);
    uint64_t end = take_space(self, each, 0, size);
    each->now.size = KBN_MAX(each->now.size, end);
    return end == size || fail(ENOSPC);
}

static bool discard(kbn_disk *disk, int number, uint64_t offset, uint64_t size) {
    SELF;
    assert(offset % BLOCK == 0 && size % BLOCK == 0);
    if (!may_change(self, number))
        return false;
    file *each = file_of(self, number);
    if (offset < each->now.bytes.size)
        memset(each->now.bytes.data + offset, 0, KBN_MIN(size, each->now.bytes.size - offset));
    drop_blocks(self, each, offset / BLOCK, (offset + size) / BLOCK);
    return true;
}

static bool sync_handle(kbn_disk *disk, int number) {
    SELF;
    if (!may_change(self, number))
        return false;
    handle held = get(self, number);
    bool fails = self->fails_next_sync;
    self->fails_next_sync = false;
    self->counts.syncs++;
    if (held.file)
        write_back(self, held.file, fails ? 0 : 1);
    if (fails)
        return fail(EIO);
    if (held.file)
        resize(&held.file->on_disk, held.file->now.size);
    else
        sync_folder(self, held.folder);
    return true;
}

static uint64_t free_bytes(kbn_disk *disk, int number) {
    SELF;
    (void)number;
    return self->capacity ? self->capacity - KBN_MIN(self->used, self->capacity) : UINT64_C(1) << 40;
}

static uint64_t random_number(kbn_disk *disk) {
    SELF;
    return kbn_random_next(&self->random);
}

/* ---- What tests do to it ---- */

kbn_disk *memory_disk_new(uint64_t seed) {
    memory *self = kbn_alloc(1, sizeof *self);
    self->random.state = seed;
    self->functions = (kbn_disk){.lock_folder = lock_folder,
                                 .remove_folder = remove_folder,
                                 .open = open_name,
                                 .duplicate = duplicate,
                                 .close = close_handle,
                                 .list = list,
                                 .rename = rename_file,
                                 .remove = remove_file,
                                 .is_gone = is_gone,
                                 .change_stamp = change_stamp,
                                 .size = size_of,
                                 .read = read_at,
                                 .write = write_at,
                                 .truncate = truncate_file,
                                 .allocate = allocate,
                                 .discard = discard,
                                 .sync = sync_handle,
                                 .free_bytes = free_bytes,
                                 .random = random_number};
    return &self->functions;
}

void memory_disk_free(kbn_disk *disk) {
    SELF;
    if (!self)
        return;
    KBN_EACH (in, self->folders) {
        KBN_EACH (each, (*in)->entries)
            free(each->name);
        free((*in)->entries.items);
        free((*in)->path);
        free(*in);
    }
    KBN_EACH (each, self->files)
        free_file(*each);
    free(self->folders.items);
    free(self->files.items);
    free(self->handles.items);
    free(self);
}

void memory_disk_kill(kbn_disk *disk) {
    SELF;
    self->changes_until_kill = 0;
    KBN_EACH (each, self->handles) {
        if (each->has_lock)
            each->folder->is_locked = false;
        each->has_lock = false;
        each->is_dead = true;
    }
}

void memory_disk_kill_after(kbn_disk *disk, unsigned count) {
    SELF;
    self->changes_until_kill = count;
}

/* A file's size reaches the disk apart from its blocks, and may stop at any block on the way. */
static void cut_file(memory *self, file *each, double chance) {
    uint64_t size = each->on_disk.size, growth = each->now.size - KBN_MIN(size, each->now.size);
    uint64_t some_block_end = blocks_for(size + kbn_random_below(&self->random, growth + 1)) * BLOCK;
    if (kbn_random_chance(&self->random, chance))
        size = each->now.size;
    else if (growth && kbn_random_chance(&self->random, chance))
        size = KBN_MIN(each->now.size, some_block_end);
    write_back(self, each, chance);
    resize(&each->on_disk, size);
    assign(&each->now, &each->on_disk);
}

/* Blocks that were given back stay so, unless they have their bytes again. */
static void count_blocks(memory *self, file *each) {
    static const char zeros[BLOCK];
    extend(&each->flags, blocks_for(each->now.size));
    each->blocks = 0;
    for (size_t block = 0; block < each->flags.size; block++) {
        char bytes[BLOCK];
        bool allocated = (each->names || each->handles) && block < blocks_for(each->now.size);
        if (allocated && !(each->flags.data[block] & ALLOCATED)) {
            copy_out(&each->now, (uint64_t)block * BLOCK, bytes, BLOCK);
            allocated = memcmp(bytes, zeros, BLOCK) != 0;
        }
        each->flags.data[block] = allocated ? ALLOCATED : 0;
        each->blocks += allocated;
    }
    self->used += each->blocks * BLOCK;
}

void memory_disk_power_cut(kbn_disk *disk) {
    SELF;
    static const double chances[] = {0, 0.5, 0.9, 0.98, 1};
    double chance = chances[kbn_random_below(&self->random, KBN_COUNT(chances))];
    memory_disk_kill(disk);
    KBN_EACH (in, self->folders) {
        KBN_EACH (each, (*in)->entries)
            if (each->now != each->on_disk && !kbn_random_chance(&self->random, chance))
                set_name(self, *in, each->name, each->on_disk);
        sync_folder(self, *in);
    }
    self->used = 0;
    KBN_EACH (each, self->files) {
        cut_file(self, *each, chance);
        count_blocks(self, *each);
    }
}

void memory_disk_set_capacity(kbn_disk *disk, uint64_t bytes) {
    SELF;
    self->capacity = bytes;
}

uint64_t memory_disk_used(const kbn_disk *disk) {
    return ((const memory *)disk)->used;
}

memory_disk_counts memory_disk_counts_of(const kbn_disk *disk) {
    return ((const memory *)disk)->counts;
}

void memory_disk_fail_next_sync(kbn_disk *disk) {
    SELF;
    self->fails_next_sync = true;
}

static bool is_under(const char *path, const char *parent) {
    return path && kbn_text_starts_with(path, parent) &&
           (!path[strlen(parent)] || path[strlen(parent)] == '/');
}

bool memory_disk_flip_bit(kbn_disk *disk, const char *path) {
    SELF;
    file *chosen = NULL;
    uint64_t total = 0;
    KBN_EACH (in, self->folders) {
        KBN_EACH (each, (*in)->entries) {
            uint64_t size = each->now ? each->now->now.bytes.size : 0;
            if (!size || !is_under((*in)->path, path) || !kbn_text_equal(strrchr(each->name, '.'), ".log"))
                continue;
            total += size;
            if (kbn_random_below(&self->random, total) < size)
                chosen = each->now;
        }
    }
    if (!chosen)
        return false;
    uint64_t bit = kbn_random_below(&self->random, chosen->now.bytes.size * 8);
    ((uint8_t *)chosen->now.bytes.data)[bit / 8] ^= (uint8_t)(1U << bit % 8);
    if (bit / 8 < chosen->on_disk.bytes.size)
        ((uint8_t *)chosen->on_disk.bytes.data)[bit / 8] ^= (uint8_t)(1U << bit % 8);
    return true;
}

void memory_disk_remove_all(kbn_disk *disk) {
    SELF;
    KBN_EACH (in, self->folders)
        delete_folder(self, *in);
}

kbn_disk *memory_disk_copy(const kbn_disk *disk) {
    const memory *from = (const memory *)disk;
    memory *self = (memory *)memory_disk_new(~from->random.state);
    self->capacity = from->capacity;
    KBN_EACH (in, from->folders) {
        if (!(*in)->path)
            continue;
        folder *to = find_folder(self, (*in)->path, true);
        KBN_EACH (each, (*in)->entries) {
            if (!each->now)
                continue;
            file *copy = new_file(self);
            assign(&copy->now, &each->now->now);
            assign(&copy->on_disk, &each->now->now);
            kbn_buffer_add(&copy->flags, kbn_buffer_text(&each->now->flags), each->now->flags.size);
            set_name(self, to, each->name, copy);
            count_blocks(self, copy);
        }
        sync_folder(self, to);
    }
    return &self->functions;
}

int memory_disk_open_folder(kbn_disk *disk, const char *path) {
    SELF;
    return new_handle(self, (handle){.folder = find_folder(self, path, true)});
}
