/* Snapshots that are taken while a watch holds the signals. */
#pragma once

#include "memattach/cli/run_loop.h"

#include "memattach/snapshot/snapshot.h"

/* A signal cancels the snapshot, and stays for watch_wait() to read. */
struct snapshot_options watch_snapshot_options(struct watch *watch);
/* Tells whether another memattach gave its sites, if one was asked. */
void notice_snapshot_sites(const struct snapshot_result *result);
