/* Snapshots that are taken while a watch holds the signals. */
#pragma once

#include "watch.h"

#include "memattach/session/snapshot.h"

/* A signal cancels the snapshot, and stays for watch_wait() to read. */
struct snapshot_options watch_snapshot_options(struct watch *watch);
