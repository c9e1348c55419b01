/* segments.h: the list of a spool's segments, and their bytes, whether in files or still in memory. */
#pragma once

#include "folder.h"
#include "format.h"

/* So many files of synced segments stay open, and as many of pending ones. */
enum { KBN_MOST_OPEN_SEGMENTS = 32 };

/* A place in a segment: the records before `offset` are those that end at or before `position`. */
typedef struct {
    uint64_t position, offset;
} kbn_place;

typedef struct {
    uint64_t start, end; /* It answers for the positions up to `end`, where the next segment starts. */
    uint64_t key;        /* It is 0 in format 1. */
    /* Of its `size` bytes, the file has been given `written`, and `synced` are known to be on disk. */
    uint64_t size, written, synced;
    kbn_buffer pending; /* These are the bytes from `synced` on. */
    uint64_t discarded; /* So many bytes of released records were given back to the disk. */
    KBN_ARRAY(kbn_place) index;
    int file;
    uint64_t last_use;
    bool has_file;
    bool is_new;    /* We made its file, and the name is not known to be on disk. */
    bool is_orphan; /* Its file was deleted, and is not yet written anew. */
} kbn_spool_segment;

/* The bytes that were last read from a file. */
typedef struct {
    uint64_t segment_start, offset;
    kbn_buffer bytes;
    KBN_ARRAY(uint32_t) checksums; /* The search in format 1 keeps these for as long as the bytes stay. */
} kbn_read_window;

typedef struct {
    kbn_spool_folder *folder;
    KBN_ARRAY(kbn_spool_segment) all; /* The oldest is first. The pending ones are last. */
    kbn_read_window window;
    uint64_t uses;
} kbn_segments;

void kbn_segments_free(kbn_segments *segments);
/* Adds an empty segment without a file. Pointers to the others become invalid, as they do by a removal. */
KBN_NONNULL kbn_spool_segment *kbn_segments_add(kbn_segments *segments, uint64_t start, uint64_t key);
/* Takes `count` segments off the list, and leaves their files. */
void kbn_segments_remove(kbn_segments *segments, kbn_spool_segment *from, size_t count);
KBN_NONNULL kbn_spool_segment *kbn_segments_last(const kbn_segments *segments);
/* Returns the last segment that starts at or before `position`, or else the first. */
KBN_NONNULL kbn_spool_segment *kbn_segments_find(const kbn_segments *segments, uint64_t position);
/* Returns the oldest of the segments at the end that may have pending bytes. */
KBN_NONNULL kbn_spool_segment *kbn_segments_first_pending(const kbn_segments *segments);

/* Opens the segment's file if it is not open, and closes the one that was unused for longest. */
bool kbn_segments_open(kbn_segments *segments, kbn_spool_segment *segment);
/* Closes files of synced segments, so that there is room for one more. */
void kbn_segments_close_surplus(kbn_segments *segments);
/* Returns bytes that lie within the segment's size, until the next call. What cannot be read is zeros. */
KBN_NONNULL const uint8_t *kbn_segments_view(kbn_segments *segments, kbn_spool_segment *segment,
                                             uint64_t offset, size_t size);
void kbn_segments_forget_window(kbn_segments *segments);

/* Adds a record or a skip to the pending bytes, and returns how many bytes that took. */
size_t kbn_segment_append(kbn_spool_segment *segment, kbn_record_header header, const void *bytes);
/* Frees the pending bytes before `size`, which are now on disk. */
void kbn_segment_set_synced(kbn_spool_segment *segment, uint64_t size);

/* Returns the last known place at or before `position`. */
kbn_place kbn_segment_place_before(const kbn_spool_segment *segment, uint64_t position);
/* Remembers a place, unless the known one before it is near. */
void kbn_segment_note_place(kbn_spool_segment *segment, kbn_place place);
