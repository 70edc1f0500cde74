/* Snapshots that are taken while the run loop holds the signals. */
#pragma once

#include "memattach/cli/run_loop.h"

#include "memattach/snapshot/snapshot.h"

/* A signal cancels the snapshot, and stays for run_loop_wait() to read. */
struct snapshot_options run_loop_snapshot_options(struct run_loop *loop);
/* Tells whether another memattach gave its sites, if one was asked. */
void notice_snapshot_sites(const struct snapshot_result *result);
