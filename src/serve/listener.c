/* From the value of --listen to a listening socket. */
#include "listener.h"

#include "memattach/base/scope.h"

#include <errno.h>
#include <nss.h>
#include <string.h>

#define BACKLOG 64
#define HIGHEST_PORT 65535

/* Cuts the text in two, and drops the brackets of the host. */
static bool split(char *text, const char **host, const char **port)
{
    char *colon = strrchr(text, ':');
    if (!colon || colon == text)
        return false;
    bool has_brackets = *text == '[' && colon[-1] == ']';
    *colon = '\0';
    if (has_brackets)
        colon[-1] = '\0';
    *host = text + has_brackets;
    *port = colon + 1;
    /* getaddrinfo() would take "*" for no host. */
    return **host && !strpbrk(*host, has_brackets ? "[]*/" : "[]*/:") && **port &&
           !(*port)[strspn(*port, "0123456789")] && strtoul(*port, NULL, 10) <= HIGHEST_PORT;
}

static void release_addresses(struct addrinfo **list)
{
    if (*list)
        freeaddrinfo(*list);
}

static struct error *resolve(const char *address, struct addrinfo **list)
{
    AUTO_FREE char *text = strdup(address);
    const char *host = NULL, *port = NULL;
    if (!text)
        return error_no_memory();
    if (!split(text, &host, &port))
        return error_of(ERROR_USAGE,
                        "--listen takes ADDRESS:PORT, not '%s'. Use 127.0.0.1:9717 or [::1]:9717 "
                        "for this host alone, or 0.0.0.0:9717 for all",
                        address);
#ifdef MEMATTACH_STATIC
    /* Any other service would load the host's libraries, which belong to another glibc. */
    (void)__nss_configure_lookup("hosts", "files dns");
#endif
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int code = getaddrinfo(host, port, &hints, list);
    return code ? error_new("cannot listen on %s: %s. Give one of this host's IP addresses",
                            address, gai_strerror(code))
                : NULL;
}

/* A name's IPv4 address comes first, as in Go's servers. */
static const struct addrinfo *choose(const struct addrinfo *list)
{
    for (const struct addrinfo *each = list; each; each = each->ai_next)
        if (each->ai_family == AF_INET)
            return each;
    return list;
}

static struct error *explain_failure(const char *address)
{
    int code = errno;
    return error_suffix(error_system("cannot listen on %s", address), "%s",
                        code == EADDRINUSE ? ". Choose another port, or end the program that has it"
                        : code == EACCES   ? ". Choose a port above 1023"
                        : code == EADDRNOTAVAIL || code == EAFNOSUPPORT
                            ? ". Give one of this host's IP addresses"
                            : "");
}

static struct error *read_address(struct listener *listener)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof(bound);
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(listener->socket, (struct sockaddr *)&bound, &size) ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV))
        return error_system("cannot read the address that memattach listens on");
    (void)snprintf(listener->address, sizeof(listener->address),
                   bound.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
    return NULL;
}

struct error *listener_open(struct listener *listener, const char *address)
{
    AUTO(release_addresses) struct addrinfo *list = NULL;
    listener->socket = -1;
    TRY(resolve(address, &list));
    const struct addrinfo *chosen = choose(list);
    listener->socket = socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* SO_REUSEADDR lets a restarted watch have its port while old connections linger. */
    if (listener->socket < 0 ||
        setsockopt(listener->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(listener->socket, chosen->ai_addr, chosen->ai_addrlen) ||
        listen(listener->socket, BACKLOG))
        return explain_failure(address);
    return read_address(listener);
}
