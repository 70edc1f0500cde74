/* Shared by the commands that take snapshots. */
#pragma once

#include "memattach/cli/run_loop.h"

#include "memattach/snapshot/snapshot.h"

/* A signal cancels the snapshot, and stays for run_loop_wait() to read. */
struct snapshot_options run_loop_snapshot_options(struct run_loop *loop);
/* Profiles for the duration, so that objects get allocation sites, and stays attached. */
MUST_CHECK struct error *profile_before_snapshot(struct run_loop *loop, int pid);
/* Prints whether another memattach supplied allocation sites, if one was asked. */
void notice_snapshot_sites(const struct snapshot_result *result);
