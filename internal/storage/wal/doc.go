// Package wal implements a checksummed, segmented write-ahead log, and the
// atomically replaced files that accompany it. It starts no goroutines.
//
// # Format
//
// A log is a directory that holds one manifest and the segments it lists.
// Integers are little-endian and checksums are CRC-32C.
//
// An atomic file (see [FileWriter]) has this envelope, which later versions must
// keep, so that a newer format can be distinguished from corruption:
//
//	"TNWL" | version u32 | data | checksum of all before it u32
//
// The manifest is such a file, and its version is that of the whole log. Its
// data is one record for each segment, oldest first:
//
//	salt u64 | first index u64 | count u64 | sealed u8
//
// A sealed segment holds exactly count entries, whatever follows them in its
// file. Only the last segment can be unsealed, and then count is a lower bound,
// raised whenever the manifest is written: by Open and Close, among others.
//
// A segment is named after its first index and its salt, a random number. It
// is a sequence of appends followed by zeros. An append starts on a 4 KiB boundary,
// has one frame for each entry, and is padded with 0xFF to the end of its
// 512-byte sector, and with zeros to the next boundary:
//
//	salt u64 | index u64 | term u64 | first index of the append u64 |
//	data size u32 | kind u8 | ends the append u8 | sectors of zeros in the data u16 |
//	checksum of the data u32 | checksum of the header u32 | data
//
// The salt prevents an entry's data, and stale blocks of other files, from being
// parsed as frames.
//
// # Crashes
//
// No block that holds an entry is written twice. Adding a segment and dropping
// entries each take effect by one atomic replacement of the manifest. A file is
// created before the manifest lists it and removed after it no longer does;
// Open removes those that a crash left over. Dropping a suffix seals the
// segment it truncates, so the dropped frames are never read again.
//
// Only the last append can be torn, and each of its sectors is then either complete
// or still zeros. When a frame is unreadable, Open rejects the log if the manifest
// counts that entry, if a frame of a later append follows it, or if it is complete
// and has no more sectors of zeros than it was written with. Otherwise Open seals
// the segment just before that frame. So data loss is mistaken for a torn write
// only if a log that was not closed is truncated, or if corruption turns a
// whole sector of its last append to zeros.
//
// # Performance
//
// On Linux an append is one write with O_DIRECT and O_DSYNC. Elsewhere, and
// where the file system rejects that, it is a write and an fsync. Overwriting is
// faster than extending a file or filling space from fallocate, which both make
// the file system commit metadata too. So an append that has to extend its file
// preallocates up to 1 MiB of zeros for the next ones to overwrite.
package wal
