#pragma once

#include "memattach/base/error.h"

#include <netdb.h>

struct listener {
    int socket; /* -1 for none */
    char address[NI_MAXHOST + NI_MAXSERV + sizeof("[]:")];
};

/* The caller closes any socket, also after an error. */
MUST_CHECK struct error *listener_open(struct listener *listener, const char *address);
