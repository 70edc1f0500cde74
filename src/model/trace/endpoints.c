#include "memattach/model/endpoints.h"
#include "memattach/base/mask.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/protocol/context.h"

#include <string.h>

#define ENDPOINT_LIMIT 20000
#define BRANCH_LIMIT 100
#define SHORTEST_HEX_ID 8
#define SHORTEST_TOKEN 20
#define OVERFLOW "(other)"
#define DIGITS "0123456789"

/* 42, 42-a-title, a UUID or a digest, any long token with a digit, or what is masked. */
static bool is_id(const char *segment, size_t length)
{
    if (length == strlen(MASK) && !memcmp(segment, MASK, length))
        return true;
    size_t digits = strspn(segment, DIGITS);
    if (digits && (digits >= length || segment[digits] == '-'))
        return true;
    bool is_hex = strspn(segment, DIGITS "abcdefABCDEF-") >= length;
    return strcspn(segment, DIGITS) < length &&
           length >= (is_hex ? SHORTEST_HEX_ID : SHORTEST_TOKEN);
}

static struct error *add(struct endpoints *endpoints, const char *name, uint32_t *id)
{
    TRY(VEC_RESERVE(&endpoints->list, endpoints->list.count + 1));
    TRY(intern(&endpoints->names, name, strlen(name), id));
    if (*id == endpoints->list.count)
        endpoints->list.items[endpoints->list.count++] =
            (struct endpoint){.name = intern_key(&endpoints->names, *id)};
    return NULL;
}

/* Once the table is full, a new name gets OVERFLOW's id. */
static struct error *find_or_add(struct endpoints *endpoints, const char *name, uint32_t *id)
{
    if (intern_find(&endpoints->names, name, strlen(name), id))
        return NULL;
    return add(endpoints, endpoints->list.count < ENDPOINT_LIMIT ? name : OVERFLOW, id);
}

/* Appends a segment to `name`, which is that of the endpoint `id`, and makes that the new one.
 * Names and slugs look like routes, and show only by their number: past BRANCH_LIMIT they become
 * "*". */
static struct error *descend(struct endpoints *endpoints, char *name, const char *segment,
                             uint32_t *id)
{
    char *end = name + strlen(name);
    size_t stem = strcspn(segment + 1, ".");
    if (*segment == '/' && is_id(segment + 1, stem))
        (void)sprintf(end, "/:id%s", segment + 1 + stem);
    else
        (void)sprintf(end, "%s", segment);
    uint32_t *branches = &endpoints->list.items[*id].branches;
    if (intern_find(&endpoints->names, name, strlen(name), id))
        return NULL;
    if (*branches >= BRANCH_LIMIT)
        (void)sprintf(end, "/*");
    else
        ++*branches;
    return find_or_add(endpoints, name, id);
}

size_t request_line_mask(char *line, size_t length)
{
    char *path = memchr(line, ' ', length);
    if (!path)
        return length;
    path++;
    /* The agent has cut the last segment of a full line, and what is left may look harmless. */
    const char *slash = memrchr(path, '/', (size_t)(line + length - path));
    size_t last = (size_t)((slash ? slash + 1 : path) - line);
    if (length == REQUEST_LINE_BYTES && length - last >= strlen(MASK))
        length = (size_t)((char *)mempcpy(line + last, MASK, strlen(MASK)) - line);
    return (size_t)(path - line) + mask_path(path, (size_t)(line + length - path));
}

static struct error *find_route(struct endpoints *endpoints, const char *line, size_t size,
                                struct endpoint **endpoint)
{
    AUTO_FREE char *text = text_to_utf8(line, size);
    AUTO_FREE char *name = text ? calloc(2, strlen(text) + 2) : NULL; /* "/1" becomes "/:id" */
    if (!name)
        return error_no_memory();
    size_t method = strcspn(text, " ");
    (void)sprintf(name, "%.*s ", (int)method, text);

    uint32_t id = 0;
    TRY(find_or_add(endpoints, name, &id));
    for (char *rest = text + method + (text[method] != '\0'); *rest;) {
        char *segment = rest;
        rest += 1 + strcspn(rest + 1, "/");
        char next = *rest;
        *rest = '\0';
        TRY(descend(endpoints, name, segment, &id));
        *rest = next;
    }
    *endpoint = &endpoints->list.items[id];
    return NULL;
}

struct error *endpoints_find_route(struct endpoints *endpoints, const char *line, size_t size,
                                   bool shows_secrets, struct endpoint **endpoint)
{
    char masked[REQUEST_LINE_BYTES];
    size = MIN(size, sizeof(masked));
    memcpy(masked, line, size);
    return find_route(endpoints, masked, shows_secrets ? size : request_line_mask(masked, size),
                      endpoint);
}

struct error *endpoints_find_name(struct endpoints *endpoints, const char *name,
                                  struct endpoint **endpoint)
{
    uint32_t id = 0;
    TRY(find_or_add(endpoints, name, &id));
    *endpoint = &endpoints->list.items[id];
    return NULL;
}

void endpoints_deinit(struct endpoints *endpoints)
{
    intern_deinit(&endpoints->names);
    vec_deinit(&endpoints->list);
}
