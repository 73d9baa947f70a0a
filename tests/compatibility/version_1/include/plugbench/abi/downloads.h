/* The files that `plugbench fetch` downloads for a dataset. The table is static data: the host does
 * the downloading and the checking.
 *
 * A dataset that offers it must have a path option named "root", with a default. That is the folder
 * where the files go unless the user names another. They are stored as served, and not unpacked. */
#ifndef PLUGBENCH_ABI_DOWNLOADS_H
#define PLUGBENCH_ABI_DOWNLOADS_H

#include <plugbench/abi/base.h>

#define PB_DOWNLOADS_ID "downloads/1"

typedef struct PbDownload {
  uint64_t size;
  /* At the address and on disk alike: letters, digits, '_', '-' and '.', and no '.' first. */
  const char* name;
  int64_t bytes;
  const char* sha256; /* 64 lower-case hexadecimal digits */
} PbDownload;
#define PB_DOWNLOAD_SIZE PB_SIZE_THROUGH(PbDownload, sha256)

typedef struct PbDownloadsInterface {
  uint64_t size;
  /* The http or https URL of the folder that serves the files. The user may name another. */
  const char* address;
  int64_t file_count; /* at least 1 */
  const PbDownload* const* files;
} PbDownloadsInterface;
#define PB_DOWNLOADS_INTERFACE_SIZE PB_SIZE_THROUGH(PbDownloadsInterface, files)

#endif
