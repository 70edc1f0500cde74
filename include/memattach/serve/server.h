/* Serves a watch's metrics and profiles over HTTP, from a thread of its own. */
#pragma once

#include "memattach/watch/status.h"

struct server;

/* Takes the address, HOST:PORT or [HOST]:PORT, but answers nothing yet. `*server` needs
 * server_release() also after an error. */
MUST_CHECK struct error *server_listen(struct server **server, const char *address);
/* As numbers, and with the port that the kernel chose for 0. */
const char *server_address(const struct server *server);
/* Starts answering. The watch must outlive the server. */
MUST_CHECK struct error *server_start(struct server *server, struct watch *watch);
/* Drops all connections, and waits for no client. For AUTO(). */
void server_release(struct server **server);
